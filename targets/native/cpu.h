/* Which instruction sets this processor has, and its system has switched on. */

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

static inline int cpu_has_sse4(void) { return all_set(cpuid(1, 0).ecx, bit_SSE4_2); }
static inline int cpu_has_avx2(void) {
    return system_saves(0x06) && all_set(cpuid(7, 0).ebx, bit_AVX2);
}
static inline int cpu_has_avxvnni(void) {
    return cpu_has_avx2() && cpuid(7, 0).eax >= 1 && all_set(cpuid(7, 1).eax, bit_AVXVNNI);
}
static inline int cpu_has_avx512vnni(void) {
    struct leaf leaf = cpuid(7, 0);
    return all_set(leaf.ebx, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL)
        && all_set(leaf.ecx, bit_AVX512VNNI) && system_saves(0xE6);
}

#else
unsigned long getauxval(unsigned long kind);
enum { AT_HWCAP = 16, AT_HWCAP2 = 26 };

static inline int cpu_has_armv7(void) { return getauxval(AT_HWCAP) >> 12 & 1; }
static inline int cpu_has_neon(void) { return 1; }
static inline int cpu_has_dotprod(void) { return getauxval(AT_HWCAP) >> 20 & 1; }
static inline int cpu_has_i8mm(void) { return cpu_has_dotprod() && getauxval(AT_HWCAP2) >> 13 & 1; }
#endif
