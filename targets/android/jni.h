/* The little of JNI that bridge.c and bitmaps.c need, so that building takes no JDK or NDK. An environment is a
 * table of functions, whose numbers the JNI specification fixes. */

#include <stddef.h>
#include <stdint.h>

#define LENGTH(array) (int32_t)(sizeof(array) / sizeof(*(array)))

typedef void *jobject;
typedef void *const *JNIEnv, *const *JavaVM;
typedef struct { const char *name, *signature; void *function; } JNINativeMethod;

enum { JNI_ERR = -1, JNI_ABORT = 2, JNI_VERSION_1_6 = 0x10006 };

#define JNI_FUNCTION(number, result, ...) ((result (*)(JNIEnv *, __VA_ARGS__))(*env)[number])
#define FindClass JNI_FUNCTION(6, jobject, const char *)
#define ThrowNew JNI_FUNCTION(14, int32_t, jobject, const char *)
#define NewStringUTF JNI_FUNCTION(167, jobject, const char *)
#define GetArrayLength JNI_FUNCTION(171, int32_t, jobject)
#define GetObjectArrayElement JNI_FUNCTION(173, jobject, jobject, int32_t)
#define NewIntArray JNI_FUNCTION(179, jobject, int32_t)
#define NewFloatArray JNI_FUNCTION(181, jobject, int32_t)
#define GetIntArrayRegion JNI_FUNCTION(203, void, jobject, int32_t, int32_t, int32_t *)
#define GetFloatArrayRegion JNI_FUNCTION(205, void, jobject, int32_t, int32_t, float *)
#define GetDoubleArrayRegion JNI_FUNCTION(206, void, jobject, int32_t, int32_t, double *)
#define SetIntArrayRegion JNI_FUNCTION(211, void, jobject, int32_t, int32_t, const int32_t *)
#define SetFloatArrayRegion JNI_FUNCTION(213, void, jobject, int32_t, int32_t, const float *)
#define SetDoubleArrayRegion JNI_FUNCTION(214, void, jobject, int32_t, int32_t, const double *)
#define RegisterNatives JNI_FUNCTION(215, int32_t, jobject, const JNINativeMethod *, int32_t)
#define GetPrimitiveArrayCritical JNI_FUNCTION(222, void *, jobject, uint8_t *)
#define ReleasePrimitiveArrayCritical JNI_FUNCTION(223, void, jobject, void *, int32_t)
#define NewDirectByteBuffer JNI_FUNCTION(229, jobject, void *, int64_t)
#define GetDirectBufferAddress JNI_FUNCTION(230, void *, jobject)
#define GetDirectBufferCapacity JNI_FUNCTION(231, int64_t, jobject)

#define GetEnv ((int32_t (*)(JavaVM *, JNIEnv **, int32_t))(*vm)[6])

/* What JNI_OnLoad does and returns, for a library with the native methods of one class. */
static int32_t register_methods(JavaVM *vm, const char *name, const JNINativeMethod *methods, int32_t count) {
    JNIEnv *env;
    if (GetEnv(vm, &env, JNI_VERSION_1_6)) return JNI_ERR;
    jobject type = FindClass(env, name);
    return type && !RegisterNatives(env, type, methods, count) ? JNI_VERSION_1_6 : JNI_ERR;
}
