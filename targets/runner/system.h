/* Linux system calls and threads without a C library, on x86-64, AArch64 and ARMv7. */
#include <stddef.h>
#include <stdint.h>

#if defined(__x86_64__)
enum { MACHINE = 62, RELATIVE = 8, SYS_READ = 0, SYS_WRITE = 1, SYS_MMAP = 9, SYS_OPENAT = 257,
       SYS_LSEEK = 8, SYS_FLOCK = 73, SYS_EXIT_GROUP = 231, SYS_CLOCK = 228, SYS_SLEEP = 230,
       SYS_SETITIMER = 38, SYS_AFFINITY = 203, SYS_YIELD = 24, SYS_FUTEX = 202 };
__asm__(".text\n.globl _start\n"
        "_start: mov %rsp, %rdi; and $-16, %rsp; call start\n"
        "call_system: mov %rdi, %rax; mov %rsi, %rdi; mov %rdx, %rsi; mov %rcx, %rdx\n"
        "  mov %r8, %r10; mov %r9, %r8; mov 8(%rsp), %r9; syscall; ret\n"
        "clone_thread: mov %rdx, %r10; mov $56, %eax; syscall; test %eax, %eax; jz 1f; ret\n"
        "1: pop %rax; pop %rdi; call *%rax; mov $60, %eax; syscall\n");
#elif defined(__aarch64__)
enum { MACHINE = 183, RELATIVE = 1027, SYS_READ = 63, SYS_WRITE = 64, SYS_MMAP = 222,
       SYS_OPENAT = 56, SYS_LSEEK = 62, SYS_FLOCK = 32, SYS_EXIT_GROUP = 94, SYS_CLOCK = 113,
       SYS_SLEEP = 115, SYS_SETITIMER = 103, SYS_AFFINITY = 122, SYS_YIELD = 124, SYS_FUTEX = 98 };
__asm__(".text\n.globl _start\n"
        "_start: mov x0, sp; bl start\n"
        "call_system: mov x8, x0; mov x0, x1; mov x1, x2; mov x2, x3; mov x3, x4; mov x4, x5\n"
        "  mov x5, x6; svc 0; ret\n"
        "clone_thread: mov x4, x2; mov x8, 220; svc 0; cbz x0, 1f; ret\n"
        "1: ldp x1, x0, [sp], 16; blr x1; mov x8, 93; svc 0\n");
#else
enum { MACHINE = 40, RELATIVE = 23, SYS_READ = 3, SYS_WRITE = 4, SYS_MMAP = 192, SYS_OPENAT = 322,
       SYS_LSEEK = 19, SYS_FLOCK = 143, SYS_EXIT_GROUP = 248, SYS_CLOCK = 263, SYS_SLEEP = 265,
       SYS_SETITIMER = 104, SYS_AFFINITY = 241, SYS_YIELD = 158, SYS_FUTEX = 240 };
__asm__(".text\n.arm\n.globl _start\n"
        "_start: mov r0, sp; bl start\n"
        "call_system: mov ip, sp; push {r4-r7}; mov r7, r0; mov r0, r1; mov r1, r2; mov r2, r3\n"
        "  ldm ip, {r3-r5}; svc 0; pop {r4-r7}; bx lr\n"
        "clone_thread: push {r4, r7}; mov r4, r2; mov r7, 120; svc 0; cmp r0, 0; beq 1f\n"
        "  pop {r4, r7}; bx lr\n"
        "1: pop {r1}; pop {r0}; blx r1; mov r7, 1; svc 0\n");
#endif

long call_system(long number, long, long, long, long, long, long);
/* The new thread finds its function and that function's argument at `stack`. */
long clone_thread(long flags, void **stack, volatile int *id);
#define PADDED(n, a, b, c, d, e, f, ...) \
  call_system(n, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
#define SYSTEM(...) PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0)

typedef struct { long seconds, nanoseconds; } Moment;
enum { MONOTONIC = 1, PAGE_SIZE_KEY = 6, READABLE = 1, WRITABLE = 2, EXECUTABLE = 4, PRIVATE = 2,
       FIXED = 16, ANONYMOUS = 32 };

static size_t *auxiliary;

static size_t auxiliary_value(size_t key) {
  for (size_t *entry = auxiliary; entry[0]; entry += 2)
    if (entry[0] == key) return entry[1];
  return 0;
}

static size_t length(const char *text) {
  size_t count = 0;
  while (text[count]) count++;
  return count;
}

/* What follows `prefix` in `text`, or NULL where `text` does not start with it. */
static const char *after(const char *text, const char *prefix) {
  while (*prefix)
    if (*text++ != *prefix++) return NULL;
  return text;
}

static int equal(const char *text, const char *other) {
  return (text = after(text, other)) && !*text;
}

static _Noreturn void fail(const char *cause, const char *subject) {
  SYSTEM(SYS_WRITE, 2, cause, length(cause));
  SYSTEM(SYS_WRITE, 2, subject, length(subject));
  for (;;) SYSTEM(SYS_EXIT_GROUP, 1);
}

static long open_file(const char *path) {
  long file = SYSTEM(SYS_OPENAT, -100, path);
  if (file < 0) fail("cannot open ", path);
  return file;
}

static void *map(void *at, size_t bytes, int access, int flags, long file, size_t offset) {
  if (MACHINE == 40) offset /= 4096; /* ARMv7 has only mmap2. */
  unsigned long address = SYSTEM(SYS_MMAP, at, bytes, access, flags | PRIVATE, file, offset);
  if (address > -4096UL) fail("cannot map memory", "");
  return (void *)address;
}

static void *allocate(size_t bytes) {
  return map(NULL, bytes ? bytes : 1, READABLE | WRITABLE, ANONYMOUS, -1, 0);
}

static uint64_t now(void) {
  Moment moment;
  SYSTEM(SYS_CLOCK, MONOTONIC, &moment);
  return moment.seconds * 1000000000ULL + moment.nanoseconds;
}

/* The three functions that the library takes from pthreads. Stacks are reused, as libc does. */
enum { THREADS = 64, STACK_BYTES = 1 << 20, THREAD_FLAGS = 0x350f00 };
typedef struct { char *stack; volatile int id; int taken; } Thread;

static int create_thread(Thread **handle, void *attributes, void *function, void *argument) {
  static Thread threads[THREADS];
  for (Thread *thread = threads; thread < threads + THREADS; thread++) {
    if (__atomic_exchange_n(&thread->taken, 1, __ATOMIC_ACQUIRE)) continue;
    if (!thread->stack) thread->stack = allocate(STACK_BYTES);
    void **top = (void **)(thread->stack + STACK_BYTES) - 2;
    top[0] = function, top[1] = argument, *handle = thread;
    if (clone_thread(THREAD_FLAGS, top, &thread->id) < 0) break;
    return 0;
  }
  fail("cannot start a thread", "");
}

static int join_thread(Thread *thread, void **result) {
  for (int id; (id = thread->id);) SYSTEM(SYS_FUTEX, &thread->id, 0, id);
  __atomic_store_n(&thread->taken, 0, __ATOMIC_SEQ_CST);
  return 0;
}

static int yield(void) { return SYSTEM(SYS_YIELD, 0); }
