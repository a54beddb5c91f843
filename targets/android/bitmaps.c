/* The native methods of LDRNetBitmaps.java, which make up a library of their own. */
#include "jni.h"

/* From the NDK's <android/bitmap.h>. Each function returns 0 if it succeeds. */
struct bitmap_info { uint32_t width, height, stride; int32_t format; uint32_t flags; };
enum { FORMAT_RGBA_8888 = 1 };
#pragma GCC visibility push(default)
int AndroidBitmap_getInfo(JNIEnv *env, jobject bitmap, struct bitmap_info *info);
int AndroidBitmap_lockPixels(JNIEnv *env, jobject bitmap, void **pixels);
int AndroidBitmap_unlockPixels(JNIEnv *env, jobject bitmap);
#pragma GCC visibility pop

/* Returns a direct buffer over the pixels, which is valid until `unlock`, or else null. */
static jobject lock(JNIEnv *env, jobject type, jobject bitmap) {
    struct bitmap_info info;
    void *pixels;
    if (AndroidBitmap_getInfo(env, bitmap, &info) || info.format != FORMAT_RGBA_8888) return NULL;
    const int64_t size = (int64_t)info.stride * (info.height - 1) + 4 * (int64_t)info.width;
    if (size > INT32_MAX || AndroidBitmap_lockPixels(env, bitmap, &pixels)) return NULL;
    return NewDirectByteBuffer(env, pixels, size);
}

static void unlock(JNIEnv *env, jobject type, jobject bitmap) { AndroidBitmap_unlockPixels(env, bitmap); }

static const JNINativeMethod methods[] = {
    {"lock", "(Landroid/graphics/Bitmap;)Ljava/nio/ByteBuffer;", lock},
    {"unlock", "(Landroid/graphics/Bitmap;)V", unlock},
};

__attribute__((visibility("default"))) int32_t JNI_OnLoad(JavaVM *vm, void *reserved) {
    return register_methods(vm, "org/ldrdeploy/ldrnet/LDRNetBitmaps", methods, LENGTH(methods));
}
