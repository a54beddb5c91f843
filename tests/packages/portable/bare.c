/* Runs cases.c without a C library, so that it needs none for arm64. */
#include "system.h"

void run_cases(void);

void *reserve(size_t bytes) { return allocate(bytes); }

static void transfer(long call, int file, const char *data, size_t bytes) {
    for (long done; bytes; data += done, bytes -= done)
        if ((done = SYSTEM(call, file, data, bytes)) <= 0) fail("a pipe is closed", "");
}

void *take(size_t bytes) {
    void *memory = reserve(bytes);
    transfer(SYS_READ, 0, memory, bytes);
    return memory;
}

void give(const void *data, size_t bytes) { transfer(SYS_WRITE, 1, data, bytes); }

/* Compilers may call these two for any copy or any clearing. */
void *memcpy(void *to, const void *from, size_t bytes) {
    for (size_t at = 0; at < bytes; at++) ((char *)to)[at] = ((const char *)from)[at];
    return to;
}

void *memset(void *to, int value, size_t bytes) {
    for (size_t at = 0; at < bytes; at++) ((char *)to)[at] = value;
    return to;
}

double sqrt(double value) { return __builtin_sqrt(value); }

void start(void) {
    run_cases();
    SYSTEM(SYS_EXIT_GROUP, 0);
}
