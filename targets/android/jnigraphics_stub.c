/* The names that Android's libjnigraphics.so supplies at run time. This code never ships. */
#pragma GCC visibility push(default)
void AndroidBitmap_getInfo(void) {}
void AndroidBitmap_lockPixels(void) {}
void AndroidBitmap_unlockPixels(void) {}
