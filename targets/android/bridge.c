/* The native methods of LDRNetCore.java. They trust no size that Java passes. */
#pragma GCC visibility push(default)
#include "ldrnet.h"
#pragma GCC visibility pop

#include "jni.h"

#ifdef LDRNET_MASK_WIDTH
enum { OUTPUT_COUNT = LDRNET_MASK_WIDTH * LDRNET_MASK_HEIGHT, SCORE_COUNT = 0, HEAD_COUNT = 0 };
static const int32_t head_widths[] = {0};
#else
enum { SCORE_COUNT = LDRNET_SCORE_COUNT, OUTPUT_COUNT = SCORE_COUNT, HEAD_COUNT = LDRNET_CLASS_HEAD_COUNT };
static const int32_t head_widths[] = LDRNET_CLASS_HEAD_WIDTHS;
#endif

/* ---- Arguments and results ---- */

/* Throws an exception unless the status is LDRNET_OK, and returns whether it did. */
static int throws(JNIEnv *env, int status) {
    if (!status) return 0;
    jobject type = FindClass(env, status == LDRNET_UNSUPPORTED_CPU
                                      ? "java/lang/UnsupportedOperationException"
                                      : "java/lang/IllegalArgumentException");
    if (type) ThrowNew(env, type, ldrnet_status_text(status));
    return 1;
}

/* This and the next three return 0 if they have thrown an exception. */
static int require(JNIEnv *env, int condition) {
    return !throws(env, condition ? LDRNET_OK : LDRNET_BAD_ARGUMENT);
}

static int require_length(JNIEnv *env, jobject array, int32_t length) {
    return require(env, array && GetArrayLength(env, array) == length);
}

static int read_floats(JNIEnv *env, jobject array, float *floats, int32_t count) {
    if (!require_length(env, array, count)) return 0;
    GetFloatArrayRegion(env, array, 0, count, floats);
    return 1;
}

/* Document.values holds an ldrnet_document, with its last two fields as floats too. */
enum { FLOAT_FIELDS = offsetof(ldrnet_document, present) / sizeof(float), VALUE_COUNT = FLOAT_FIELDS + 2 };

static int read_document(JNIEnv *env, jobject values, ldrnet_document *document) {
    float whole[2];
    if (!require_length(env, values, VALUE_COUNT)) return 0;
    GetFloatArrayRegion(env, values, 0, FLOAT_FIELDS, (float *)document);
    GetFloatArrayRegion(env, values, FLOAT_FIELDS, 2, whole);
    document->present = (int)whole[0], document->class_index = (int)whole[1];
    return 1;
}

static void write_document(JNIEnv *env, jobject values, const ldrnet_document *document) {
    const float whole[2] = {(float)document->present, (float)document->class_index};
    SetFloatArrayRegion(env, values, 0, FLOAT_FIELDS, (const float *)document);
    SetFloatArrayRegion(env, values, FLOAT_FIELDS, 2, whole);
}

static jobject new_size(JNIEnv *env, const int32_t *size) {
    jobject array = NewIntArray(env, 2);
    if (array) SetIntArrayRegion(env, array, 0, 2, size);
    return array;
}

/* ---- Frames ---- */

/* Frame.layout */
struct layout {
    int32_t format, width, height, rotation;
    struct { int32_t offset, size, row_stride, pixel_stride; } planes[3];
};

/* What Java's workspace holds, from its first aligned byte. */
struct memory {
    float outputs[OUTPUT_COUNT + 1]; /* The scores or the mask, if the model has either */
    _Alignas(LDRNET_ALIGNMENT) uint8_t workspace[];
};

static int32_t memory_bytes(void) {
    return (int32_t)(LDRNET_ALIGNMENT + sizeof(struct memory) + ldrnet_frame_workspace_bytes());
}

/* A frame between `open_frame` and `close_frame`. JNI allows no other call in that time, since the
 * planes that lie in arrays are pinned. */
struct call {
    ldrnet_frame frame;
    struct memory *memory;
    jobject pinned[3];
    uint8_t *starts[3];
};

/* Each plane is in a direct buffer or in an array. Returns 0 if it has thrown an exception. */
static int open_frame(JNIEnv *env, struct call *call, jobject numbers, jobject buffers, jobject arrays,
                      jobject workspace) {
    struct layout layout;
    if (!require_length(env, numbers, sizeof layout / 4) || !require_length(env, buffers, 3) ||
        !require_length(env, arrays, 3) ||
        !require(env, workspace && GetDirectBufferCapacity(env, workspace) >= memory_bytes()))
        return 0;
    GetIntArrayRegion(env, numbers, 0, sizeof layout / 4, (int32_t *)&layout);
    const uintptr_t start = (uintptr_t)GetDirectBufferAddress(env, workspace);
    call->memory = (struct memory *)(start + -start % LDRNET_ALIGNMENT);

    for (int number = 0; number < 3; number++) {
        jobject buffer = GetObjectArrayElement(env, buffers, number);
        jobject array = call->pinned[number] = GetObjectArrayElement(env, arrays, number);
        const int64_t offset = layout.planes[number].offset, size = layout.planes[number].size;
        const int64_t capacity = array    ? GetArrayLength(env, array)
                                 : buffer ? GetDirectBufferCapacity(env, buffer)
                                          : 0;
        if (offset < 0 || size < 0 || offset + size > capacity) return !throws(env, LDRNET_SHORT_PLANE);
        call->starts[number] = buffer ? GetDirectBufferAddress(env, buffer) : NULL;
    }

    call->frame.format = layout.format, call->frame.rotation = layout.rotation;
    call->frame.width = layout.width, call->frame.height = layout.height;
    for (int number = 0; number < 3; number++) {
        if (call->pinned[number])
            call->starts[number] = GetPrimitiveArrayCritical(env, call->pinned[number], NULL);
        call->frame.planes[number] = (ldrnet_plane){
            call->starts[number] ? call->starts[number] + layout.planes[number].offset : NULL,
            (size_t)layout.planes[number].size,
            layout.planes[number].row_stride,
            layout.planes[number].pixel_stride,
        };
    }
    return 1;
}

/* Takes the status of what was done with the frame. Returns 0 if it has thrown an exception. */
static int close_frame(JNIEnv *env, struct call *call, int status) {
    for (int number = 2; number >= 0; number--)
        if (call->pinned[number] && call->starts[number])
            ReleasePrimitiveArrayCritical(env, call->pinned[number], call->starts[number], JNI_ABORT);
    return !throws(env, status);
}

static void locate(JNIEnv *env, jobject type, jobject layout, jobject buffers, jobject arrays,
                   jobject workspace, int32_t refinement, jobject values, jobject scores) {
    struct call call;
    ldrnet_document document;
    if (!require_length(env, values, VALUE_COUNT) || !require_length(env, scores, SCORE_COUNT)) return;
    if (!open_frame(env, &call, layout, buffers, arrays, workspace)) return;
    float *outputs = SCORE_COUNT ? call.memory->outputs : NULL;
    const int status = ldrnet_locate(&call.frame, refinement, &document, outputs, call.memory->workspace);
    if (!close_frame(env, &call, status)) return;
    write_document(env, values, &document);
    SetFloatArrayRegion(env, scores, 0, SCORE_COUNT, call.memory->outputs);
}

static void segment(JNIEnv *env, jobject type, jobject layout, jobject buffers, jobject arrays,
                    jobject workspace, jobject mask) {
#ifdef LDRNET_MASK_WIDTH
    struct call call;
    if (!require_length(env, mask, OUTPUT_COUNT)) return;
    if (!open_frame(env, &call, layout, buffers, arrays, workspace)) return;
    const int status = ldrnet_run_frame_mask(&call.frame, call.memory->outputs, call.memory->workspace);
    if (close_frame(env, &call, status)) SetFloatArrayRegion(env, mask, 0, OUTPUT_COUNT, call.memory->outputs);
#else
    throws(env, LDRNET_BAD_ARGUMENT);
#endif
}

static void refine(JNIEnv *env, jobject type, jobject layout, jobject buffers, jobject arrays,
                   jobject workspace, jobject values) {
    struct call call;
    ldrnet_document document;
    if (!read_document(env, values, &document)) return;
    if (!open_frame(env, &call, layout, buffers, arrays, workspace)) return;
    const int status = ldrnet_refine(&call.frame, document.corners, document.certainty, call.memory->workspace);
    if (close_frame(env, &call, status)) write_document(env, values, &document);
}

static void rectify(JNIEnv *env, jobject type, jobject layout, jobject buffers, jobject arrays,
                    jobject workspace, jobject given, float margin, jobject rgba, int32_t width,
                    int32_t height, int32_t row_stride) {
    struct call call;
    float corners[8];
    if (!read_floats(env, given, corners, 8)) return;
    if (throws(env, width < 1 || height < 1 ? LDRNET_BAD_SIZE : LDRNET_OK)) return;
    const int64_t needed = (int64_t)(height - 1) * row_stride + 4 * (int64_t)width;
    if (!require(env, rgba && row_stride > 0 && GetDirectBufferCapacity(env, rgba) >= needed)) return;
    uint8_t *pixels = GetDirectBufferAddress(env, rgba);
    if (!open_frame(env, &call, layout, buffers, arrays, workspace)) return;
    close_frame(env, &call, ldrnet_rectify(&call.frame, corners, margin, pixels, width, height, row_stride,
                                           LDRNET_RGBA, call.memory->workspace));
}

/* ---- Documents ---- */

static jobject rectified_size(JNIEnv *env, jobject type, jobject given, int32_t frame_width,
                              int32_t frame_height, float margin) {
    float corners[8];
    int32_t size[2];
    if (!read_floats(env, given, corners, 8)) return NULL;
    const int status = ldrnet_rectified_size(corners, frame_width, frame_height, margin, size, size + 1);
    return throws(env, status) ? NULL : new_size(env, size);
}

static uint8_t track(JNIEnv *env, jobject type, jobject state, double seconds, jobject values) {
    ldrnet_tracker tracker;
    ldrnet_document document;
    int steady;
    if (!require_length(env, state, LENGTH(tracker.state)) || !read_document(env, values, &document)) return 0;
    GetDoubleArrayRegion(env, state, 0, LENGTH(tracker.state), tracker.state);
    if (throws(env, ldrnet_track(&tracker, seconds, &document, &steady))) return 0;
    SetDoubleArrayRegion(env, state, 0, LENGTH(tracker.state), tracker.state);
    write_document(env, values, &document);
    return steady != 0;
}

static double angle(JNIEnv *env, jobject type, jobject given) {
    float corners[8];
    return read_floats(env, given, corners, 8) ? ldrnet_angle(corners) : 0;
}

static int32_t orientation(JNIEnv *env, jobject type, jobject given) {
    float corners[8];
    return read_floats(env, given, corners, 8) ? ldrnet_orientation(corners) : 0;
}

static double distance(JNIEnv *env, jobject type, jobject first, jobject second) {
    float corners[8], guide[8];
    if (!read_floats(env, first, corners, 8) || !read_floats(env, second, guide, 8)) return 0;
    return ldrnet_distance(corners, guide);
}

static jobject outline_size(JNIEnv *env, jobject type, jobject given) {
    float corners[8];
    int32_t size[2];
    if (!read_floats(env, given, corners, 8)) return NULL;
    ldrnet_outline_size(corners, size, size + 1);
    return new_size(env, size);
}

static jobject homography(JNIEnv *env, jobject type, jobject given, int32_t width, int32_t height) {
    float corners[8], rounded[9];
    double matrix[9];
    if (!read_floats(env, given, corners, 8) || ldrnet_homography(corners, width, height, matrix)) return NULL;
    for (int number = 0; number < 9; number++) rounded[number] = (float)matrix[number];
    jobject array = NewFloatArray(env, 9);
    if (array) SetFloatArrayRegion(env, array, 0, 9, rounded);
    return array;
}

/* The best class or else the confidence, for a head of any width. */
static double read_head(JNIEnv *env, jobject head, int wants_class) {
    if (!require(env, head != NULL)) return 0;
    const int32_t count = GetArrayLength(env, head);
    float *logits = (float *)GetPrimitiveArrayCritical(env, head, NULL);
    if (!logits && count) return 0;
    const double result = wants_class ? ldrnet_best_class(logits, count) : ldrnet_confidence(logits, count);
    if (logits) ReleasePrimitiveArrayCritical(env, head, logits, JNI_ABORT);
    return result;
}

static int32_t best_class(JNIEnv *env, jobject type, jobject head) { return (int32_t)read_head(env, head, 1); }
static double confidence(JNIEnv *env, jobject type, jobject head) { return read_head(env, head, 0); }

/* ---- The library ---- */

static jobject describe(JNIEnv *env, jobject type) {
    const int32_t facts[] = {memory_bytes(), sizeof(ldrnet_tracker) / sizeof(double), SCORE_COUNT,
                             ldrnet_mask_width(), ldrnet_mask_height()};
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

#define FRAME_AND_WORKSPACE "[I[Ljava/nio/ByteBuffer;[[BLjava/nio/ByteBuffer;"

static const JNINativeMethod methods[] = {
    {"describe", "()[I", describe},
    {"version", "()Ljava/lang/String;", version},
    {"instructionSet", "()Ljava/lang/String;", instruction_set},
    {"locate", "(" FRAME_AND_WORKSPACE "I[F[F)V", locate},
    {"segment", "(" FRAME_AND_WORKSPACE "[F)V", segment},
    {"refine", "(" FRAME_AND_WORKSPACE "[F)V", refine},
    {"rectify", "(" FRAME_AND_WORKSPACE "[FFLjava/nio/ByteBuffer;III)V", rectify},
    {"rectifiedSize", "([FIIF)[I", rectified_size},
    {"track", "([DD[F)Z", track},
    {"angle", "([F)D", angle},
    {"orientation", "([F)I", orientation},
    {"distance", "([F[F)D", distance},
    {"outlineSize", "([F)[I", outline_size},
    {"homography", "([FII)[F", homography},
    {"bestClass", "([F)I", best_class},
    {"confidence", "([F)D", confidence},
};

__attribute__((visibility("default"))) int32_t JNI_OnLoad(JavaVM *vm, void *reserved) {
    return register_methods(vm, "org/ldrdeploy/ldrnet/LDRNetCore", methods, LENGTH(methods));
}
