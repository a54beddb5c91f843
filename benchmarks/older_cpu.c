/* Makes one process see an older x86 processor, and finds which instructions it really runs.
 *
 * Linux can make the CPUID instruction fault in a process that asks for it. The handler here then
 * gives the processor's answer without the newer features. older_cpu.py preloads this library.
 */
#define _GNU_SOURCE
#include <asm/prctl.h>
#include <cpuid.h>
#include <dlfcn.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <ucontext.h>
#include <unistd.h>

/* In the order of LEVELS in older_cpu.py. */
enum level { SSE4, AVX2, AVX_VNNI, AVX512 };

#define BIT(number) (1u << (number))

static enum level allowed = AVX512;
static volatile sig_atomic_t newest_seen;

static int real_sigaction(int number, const struct sigaction *action, struct sigaction *old) {
    return ((__typeof__(&sigaction))dlsym(RTLD_NEXT, "sigaction"))(number, action, old);
}

static long allow_cpuid(int allow) { return syscall(SYS_arch_prctl, ARCH_SET_CPUID, allow); }

static void on_fault(int number, siginfo_t *information, void *context) {
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    const uint8_t *code = (const uint8_t *)registers[REG_RIP];
    if (information->si_code != SI_KERNEL || code[0] != 0x0f || code[1] != 0xa2) {
        signal(SIGSEGV, SIG_DFL); /* This is a real crash, which happens again on return. */
        return;
    }
    uint32_t leaf = registers[REG_RAX], subleaf = registers[REG_RCX], a, b, c, d;
    allow_cpuid(1);
    __cpuid_count(leaf, subleaf, a, b, c, d);
    allow_cpuid(0);

    if (leaf == 7 && subleaf == 0) { /* The parts of AVX-512, GFNI and AMX. */
        b &= ~(BIT(16) | BIT(17) | BIT(21) | BIT(26) | BIT(27) | BIT(28) | BIT(30) | BIT(31));
        c &= ~(BIT(1) | BIT(6) | BIT(8) | BIT(11) | BIT(12) | BIT(14));
        d &= ~(BIT(2) | BIT(3) | BIT(8) | BIT(22) | BIT(23) | BIT(24) | BIT(25));
        if (allowed == SSE4) b &= ~bit_AVX2;
    }
    if (leaf == 7 && subleaf == 1) { /* AVX-VNNI is bit 4, among newer features such as bf16. */
        a &= allowed == AVX_VNNI ? BIT(4) : 0;
        d = 0;
    }
    if (leaf == 1 && allowed == SSE4) c &= ~(bit_AVX | bit_FMA | bit_F16C);

    registers[REG_RAX] = a, registers[REG_RBX] = b, registers[REG_RCX] = c, registers[REG_RDX] = d;
    registers[REG_RIP] += 2;
}

/* TVM and LLVM install crash handlers, which would take the next CPUID for a crash. */
int sigaction(int number, const struct sigaction *action, struct sigaction *old) {
    return real_sigaction(number, number == SIGSEGV && allowed < AVX512 ? NULL : action, old);
}

sighandler_t signal(int number, sighandler_t handler) {
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART}, old;
    int failed = (handler == SIG_DFL ? real_sigaction : sigaction)(number, &action, &old);
    return failed ? SIG_ERR : old.sa_handler;
}

__attribute__((constructor)) static void hide_newer_features(void) {
    const char *level = getenv("LDRDEPLOY_CPU_LEVEL");
    if (!level) return;
    allowed = atoi(level);
    struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO};
    real_sigaction(SIGSEGV, &action, NULL);
    if (allow_cpuid(0)) {
        fputs("--instruction-set needs the flag cpuid_fault in /proc/cpuinfo.\n", stderr);
        _exit(2);
    }
}

/* AVX-512 instructions start with 0x62, and those of AVX with 0xc4 or 0xc5. */
static enum level level_of(const uint8_t *code) {
    if (code[0] == 0x62) return AVX512;
    if (code[0] == 0xc4 && (code[1] & 0x1f) == 2 && (code[3] & 0xfc) == 0x50) return AVX_VNNI;
    return code[0] == 0xc4 || code[0] == 0xc5 ? AVX2 : SSE4;
}

static void on_timer(int number, siginfo_t *information, void *context) {
    int level = level_of((const uint8_t *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP]);
    if (level > newest_seen) newest_seen = level;
}

/* Run `work`, look at the running instruction every 50 microseconds, and return the newest level. */
int sample_instructions(void (*work)(void)) {
    struct sigaction action = {.sa_sigaction = on_timer, .sa_flags = SA_SIGINFO | SA_RESTART}, old;
    struct itimerval often = {{0, 50}, {0, 50}}, earlier;
    newest_seen = SSE4;
    real_sigaction(SIGALRM, &action, &old);
    setitimer(ITIMER_REAL, &often, &earlier);
    work();
    setitimer(ITIMER_REAL, &earlier, NULL);
    real_sigaction(SIGALRM, &old, NULL);
    return newest_seen;
}
