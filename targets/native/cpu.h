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

#if defined(__aarch64__)
/* Whether this thread is now on a Cortex-A55, or on one of Qualcomm's Kryo Silver copies of it.
 * Linux answers for the register that names the core if it reports HWCAP_CPUID. */
static inline int on_cortex_a55(void) {
    enum { HWCAP_CPUID = 1 << 11 };
    unsigned long name;
    if (!(getauxval(AT_HWCAP) & HWCAP_CPUID)) return 0;
    __asm__ volatile("mrs %0, midr_el1" : "=r"(name));
    unsigned core = (unsigned)name & 0xFF00FFF0; /* The maker and the part, in any revision. */
    return core == 0x4100D050 || core == 0x51008030 || core == 0x51008050;
}
#endif
#endif
