/* Runs cases.c with a C library. Each block has its exact size, so that sanitizers see overruns. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void run_cases(void);

void *reserve(size_t bytes) {
    void *memory;
    if (posix_memalign(&memory, 64, bytes)) abort();
    return memset(memory, 0xA5, bytes);
}

void *take(size_t bytes) {
    void *memory = reserve(bytes);
    if (fread(memory, 1, bytes, stdin) != bytes) abort();
    return memory;
}

void give(const void *data, size_t bytes) { fwrite(data, 1, bytes, stdout); }

int main(void) { run_cases(); }
