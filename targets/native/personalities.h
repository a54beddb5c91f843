/* On 32-bit ARM, each entry of an unwind table names one of these routines, so the linker wants them.
 * Unwinders have their own and never call ours. Every C file for that architecture includes this. */
__attribute__((weak, visibility("hidden"))) void __aeabi_unwind_cpp_pr0(void) {}
__attribute__((weak, visibility("hidden"))) void __aeabi_unwind_cpp_pr1(void) {}
