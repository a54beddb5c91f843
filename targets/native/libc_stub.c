/* The names that Android's libc.so supplies at run time. This code never ships. */
#pragma GCC visibility push(default)
void getauxval(void) {}
void pthread_create(void) {}
void pthread_join(void) {}
void sched_yield(void) {}
