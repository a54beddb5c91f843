/* The little of JNI that bridge.c needs, so that building takes no JDK or NDK. An environment is a
 * table of functions, whose numbers the JNI specification fixes. */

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
#define GetIntArrayRegion JNI_FUNCTION(203, void, jobject, int32_t, int32_t, int32_t *)
#define SetIntArrayRegion JNI_FUNCTION(211, void, jobject, int32_t, int32_t, const int32_t *)
#define SetFloatArrayRegion JNI_FUNCTION(213, void, jobject, int32_t, int32_t, const float *)
#define RegisterNatives JNI_FUNCTION(215, int32_t, jobject, const JNINativeMethod *, int32_t)
#define GetPrimitiveArrayCritical JNI_FUNCTION(222, void *, jobject, uint8_t *)
#define ReleasePrimitiveArrayCritical JNI_FUNCTION(223, void, jobject, void *, int32_t)
#define GetDirectBufferAddress JNI_FUNCTION(230, void *, jobject)
#define GetDirectBufferCapacity JNI_FUNCTION(231, int64_t, jobject)

#define GetEnv ((int32_t (*)(JavaVM *, JNIEnv **, int32_t))(*vm)[6])
