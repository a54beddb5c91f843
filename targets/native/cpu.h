/* What the `cpu_test` of each instruction set in ldrdeploy/codegen/isa may use. */

#if defined(__x86_64__)
#include <cpuid.h>

struct leaf { unsigned eax, ebx, ecx, edx; };

static struct leaf cpuid(unsigned number, unsigned subleaf) {
    struct leaf leaf = {0};
    __get_cpuid_count(number, subleaf, &leaf.eax, &leaf.ebx, &leaf.ecx, &leaf.edx);
    return leaf;
}

static int all_set(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

static int system_saves(unsigned registers) {
    unsigned low, high;
    if (!all_set(cpuid(1, 0).ecx, bit_OSXSAVE | bit_AVX)) return 0;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return all_set(low, registers);
}

#else
unsigned long getauxval(unsigned long kind);
enum { AT_HWCAP = 16, AT_HWCAP2 = 26 };
#endif
