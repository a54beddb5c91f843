/* A stand-in for Android's libjnigraphics.so, which works on the stand-in Bitmap. It is compiled
 * with the JDK's own jni.h. */
#include <jni.h>
#include <stdint.h>

struct info { uint32_t width, height, stride; int32_t format; uint32_t flags; };

static jfieldID field(JNIEnv *env, jobject bitmap, const char *name, const char *type) {
    return (*env)->GetFieldID(env, (*env)->GetObjectClass(env, bitmap), name, type);
}

static int add(JNIEnv *env, jobject bitmap, const char *name, int change) {
    const int value = (*env)->GetIntField(env, bitmap, field(env, bitmap, name, "I")) + change;
    if (change) (*env)->SetIntField(env, bitmap, field(env, bitmap, name, "I"), value);
    return value;
}

static jobject buffer_of(JNIEnv *env, jobject bitmap) {
    return (*env)->GetObjectField(env, bitmap, field(env, bitmap, "rgba", "Ljava/nio/ByteBuffer;"));
}

int AndroidBitmap_getInfo(JNIEnv *env, jobject bitmap, struct info *info) {
    const int height = add(env, bitmap, "height", 0);
    const jlong size = (*env)->GetDirectBufferCapacity(env, buffer_of(env, bitmap));
    *info = (struct info){add(env, bitmap, "width", 0), height, size / height, 1, 0};
    return 0;
}

int AndroidBitmap_lockPixels(JNIEnv *env, jobject bitmap, void **pixels) {
    *pixels = (*env)->GetDirectBufferAddress(env, buffer_of(env, bitmap));
    add(env, bitmap, "locks", 1), add(env, bitmap, "timesLocked", 1);
    return 0;
}

int AndroidBitmap_unlockPixels(JNIEnv *env, jobject bitmap) {
    add(env, bitmap, "locks", -1);
    return 0;
}
