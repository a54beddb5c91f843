/* The native methods of LDRNet.java. They trust no size that Java passes. */
#pragma GCC visibility push(default)
#include "ldrnet.h"
#pragma GCC visibility pop

#include "jni.h"

#define LENGTH(array) (int32_t)(sizeof(array) / sizeof(*(array)))

#ifdef LDRNET_MASK_WIDTH
#define RUN(frame, outputs, workspace) ldrnet_run_frame_mask(frame, outputs, workspace)
enum { OUTPUT_COUNT = LDRNET_MASK_WIDTH * LDRNET_MASK_HEIGHT, HEAD_COUNT = 0 };
static const int32_t head_widths[] = {0};
#else
#define RUN(frame, outputs, workspace) ldrnet_run_frame(frame, outputs, (outputs) + 8, workspace)
enum { OUTPUT_COUNT = 8 + LDRNET_SCORE_COUNT, HEAD_COUNT = LDRNET_CLASS_HEAD_COUNT };
static const int32_t head_widths[] = LDRNET_CLASS_HEAD_WIDTHS;
#endif

/* Frame.layout */
struct layout {
    int32_t format, width, height, rotation;
    struct { int32_t offset, size, row_stride, pixel_stride; } planes[3];
};

/* What Java's workspace holds, from its first aligned byte. */
struct memory {
    float outputs[OUTPUT_COUNT];
    _Alignas(LDRNET_ALIGNMENT) uint8_t workspace[];
};

static int32_t memory_bytes(void) {
    return (int32_t)(LDRNET_ALIGNMENT + sizeof(struct memory) + ldrnet_frame_workspace_bytes());
}

static void fail(JNIEnv *env, int status) {
    jobject type = FindClass(env, status == LDRNET_UNSUPPORTED_CPU
                                      ? "java/lang/UnsupportedOperationException"
                                      : "java/lang/IllegalArgumentException");
    if (type) ThrowNew(env, type, ldrnet_status_text(status));
}

static int has_length(JNIEnv *env, jobject array, int32_t length) {
    return array && GetArrayLength(env, array) == length;
}

static struct memory *find_memory(JNIEnv *env, jobject buffer) {
    if (!buffer || GetDirectBufferCapacity(env, buffer) < memory_bytes()) return NULL;
    const uintptr_t start = (uintptr_t)GetDirectBufferAddress(env, buffer);
    return (struct memory *)(start + -start % LDRNET_ALIGNMENT);
}

/* Each plane is in a direct buffer or in an array. Arrays are pinned last, since JNI allows no other
 * call until they are released. */
static int run_planes(JNIEnv *env, const struct layout *layout, jobject buffers, jobject arrays,
                      struct memory *memory) {
    jobject to_pin[3];
    uint8_t *starts[3];
    for (int number = 0; number < 3; number++) {
        jobject buffer = GetObjectArrayElement(env, buffers, number);
        jobject array = to_pin[number] = GetObjectArrayElement(env, arrays, number);
        const int64_t offset = layout->planes[number].offset, size = layout->planes[number].size;
        const int64_t capacity = array    ? GetArrayLength(env, array)
                                 : buffer ? GetDirectBufferCapacity(env, buffer)
                                          : 0;
        if (offset < 0 || size < 0 || offset + size > capacity) return LDRNET_SHORT_PLANE;
        starts[number] = buffer ? GetDirectBufferAddress(env, buffer) : NULL;
    }

    ldrnet_frame frame;
    frame.format = layout->format, frame.rotation = layout->rotation;
    frame.width = layout->width, frame.height = layout->height;
    for (int number = 0; number < 3; number++) {
        if (to_pin[number]) starts[number] = GetPrimitiveArrayCritical(env, to_pin[number], NULL);
        frame.planes[number] = (ldrnet_plane){
            starts[number] ? starts[number] + layout->planes[number].offset : NULL,
            (size_t)layout->planes[number].size,
            layout->planes[number].row_stride,
            layout->planes[number].pixel_stride,
        };
    }
    const int status = RUN(&frame, memory->outputs, memory->workspace);
    for (int number = 2; number >= 0; number--)
        if (to_pin[number] && starts[number])
            ReleasePrimitiveArrayCritical(env, to_pin[number], starts[number], JNI_ABORT);
    return status;
}

static void run_for_java(JNIEnv *env, jobject type, jobject numbers, jobject buffers, jobject arrays,
                      jobject outputs, jobject workspace) {
    struct layout layout;
    struct memory *memory = find_memory(env, workspace);
    int status = LDRNET_BAD_ARGUMENT;
    if (memory && has_length(env, numbers, sizeof layout / 4) && has_length(env, buffers, 3) &&
        has_length(env, arrays, 3) && has_length(env, outputs, OUTPUT_COUNT)) {
        GetIntArrayRegion(env, numbers, 0, sizeof layout / 4, (int32_t *)&layout);
        status = run_planes(env, &layout, buffers, arrays, memory);
    }
    if (status) fail(env, status);
    else SetFloatArrayRegion(env, outputs, 0, OUTPUT_COUNT, memory->outputs);
}

static jobject describe(JNIEnv *env, jobject type) {
    const int32_t facts[] = {memory_bytes(), OUTPUT_COUNT, ldrnet_mask_width(), ldrnet_mask_height()};
    jobject array = NewIntArray(env, LENGTH(facts) + HEAD_COUNT);
    if (!array) return NULL;
    SetIntArrayRegion(env, array, 0, LENGTH(facts), facts);
    SetIntArrayRegion(env, array, LENGTH(facts), HEAD_COUNT, head_widths);
    return array;
}

static jobject version(JNIEnv *env, jobject type) { return NewStringUTF(env, LDRNET_VERSION); }

static jobject instruction_set(JNIEnv *env, jobject type) {
    return NewStringUTF(env, ldrnet_instruction_set());
}

static const JNINativeMethod methods[] = {
    {"runFrame", "([I[Ljava/nio/ByteBuffer;[[B[FLjava/nio/ByteBuffer;)V", run_for_java},
    {"describe", "()[I", describe},
    {"getVersion", "()Ljava/lang/String;", version},
    {"getInstructionSet", "()Ljava/lang/String;", instruction_set},
};

__attribute__((visibility("default"))) int32_t JNI_OnLoad(JavaVM *vm, void *reserved) {
    JNIEnv *env;
    if (GetEnv(vm, &env, JNI_VERSION_1_6)) return JNI_ERR;
    jobject type = FindClass(env, "org/ldrdeploy/ldrnet/LDRNet");
    return type && !RegisterNatives(env, type, methods, LENGTH(methods)) ? JNI_VERSION_1_6 : JNI_ERR;
}
