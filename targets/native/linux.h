/* The Linux system calls that threads need. They are made directly, so that one library works with
 * any C library, and under the runner, which has none. */

#if defined(__x86_64__)
enum { SYS_GETPID = 39, SYS_FUTEX = 202, SYS_CLOCK_GETTIME = 228 };
#define REGISTER(x86, arm64, armv7) __asm__(x86)
#define TRAP "syscall"
#define CLOBBERED "memory", "rcx", "r11"
#define RELAX "pause"
#elif defined(__aarch64__)
enum { SYS_GETPID = 172, SYS_FUTEX = 98, SYS_CLOCK_GETTIME = 113 };
#define REGISTER(x86, arm64, armv7) __asm__(arm64)
#define TRAP "svc 0"
#define CLOBBERED "memory"
#define RELAX "isb" /* `yield` takes no time on a core that runs one thread. */
#else
enum { SYS_GETPID = 20, SYS_FUTEX = 240, SYS_CLOCK_GETTIME = 263 };
#define REGISTER(x86, arm64, armv7) __asm__(armv7)
#define TRAP "svc 0"
#define CLOBBERED "memory"
#define RELAX "isb"
#endif

enum { CLOCK_MONOTONIC = 1, FUTEX_WAIT_PRIVATE = 128, FUTEX_WAKE_PRIVATE = 129, EINTR = 4, EAGAIN = 11 };
struct moment { long seconds, nanoseconds; };

/* False only where ldrdeploy itself has mapped the arm64 library into a process on macOS. */
static inline int has_system_calls(void) {
#ifdef __aarch64__
    enum { AT_PAGESZ = 6 };
    return getauxval(AT_PAGESZ) != 0;
#else
    return 1;
#endif
}

/* Without system calls, this does nothing and returns 1. */
static long system_call(long number, long a, long b, long c, long d) {
    if (!has_system_calls()) return 1;
    register long call REGISTER("rax", "x8", "r7") = number, first REGISTER("rdi", "x0", "r0") = a;
    register long second REGISTER("rsi", "x1", "r1") = b, third REGISTER("rdx", "x2", "r2") = c;
    register long fourth REGISTER("r10", "x3", "r3") = d;
    __asm__ volatile(TRAP : "+r"(call), "+r"(first) : "r"(second), "r"(third), "r"(fourth) : CLOBBERED);
#ifdef __x86_64__
    return call;
#else
    return first;
#endif
}

static inline void relax(void) { __asm__ volatile(RELAX); }
static inline int process_id(void) { return (int)system_call(SYS_GETPID, 0, 0, 0, 0); }

/* The count wraps around, so only differences mean anything. It stays 0 where there is no clock. */
static uint32_t microseconds(void) {
    struct moment now = {0, 0};
    system_call(SYS_CLOCK_GETTIME, CLOCK_MONOTONIC, (long)&now, 0, 0);
    return (uint32_t)now.seconds * 1000000 + (uint32_t)now.nanoseconds / 1000;
}

/* Sleeps until `wake`, unless `word` has already lost its `value`. Returns 0 if the time ran out,
 * or if the system does not let threads sleep. */
static int sleep_while(atomic_int *word, int value, int seconds) {
    const struct moment limit = {seconds, 0};
    const long result = system_call(SYS_FUTEX, (long)word, FUTEX_WAIT_PRIVATE, value, (long)&limit);
    return !result || result == -EINTR || result == -EAGAIN;
}

static void wake(atomic_int *word) { system_call(SYS_FUTEX, (long)word, FUTEX_WAKE_PRIVATE, 1, 0); }
