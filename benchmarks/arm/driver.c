/* Runs one model on the emulated arm64 processor, and marks the calls to record.
 *
 *     driver libldrnet.so                   one inference, and then each of its steps
 *     driver libLiteRt.so MODEL.tflite      one inference
 *
 * recorder.c records what runs between two calls of getppid, which nothing else here uses.
 * A first inference is left out, because it also sets things up. The pixels are all zero: neither
 * runtime's kernels branch on their data.
 */
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void *library;

static void *find(const char *name) {
    void *function = dlsym(library, name);
    if (!function) {
        fprintf(stderr, "%s\n", dlerror());
        exit(1);
    }
    return function;
}

static void check(int status, const char *call) {
    if (status) {
        fprintf(stderr, "%s returned %d.\n", call, status);
        exit(1);
    }
}

#define FUNCTION(result, name) ((result(*)())find(#name))
#define CALL(name, ...) check(FUNCTION(int, name)(__VA_ARGS__), #name)
#define RECORD(call) (getppid(), check(call, #call), getppid())

/* Prints the instruction set that the library chose, and the size of its workspace. */
static void run_ours(void) {
    size_t pixels = FUNCTION(int, ldrnet_input_width)() * FUNCTION(int, ldrnet_input_height)();
    size_t mask_size = FUNCTION(int, ldrnet_mask_width)() * FUNCTION(int, ldrnet_mask_height)();
    size_t workspace_bytes = FUNCTION(size_t, ldrnet_workspace_bytes)();
    void *rgb = calloc(pixels, 3), *workspace = aligned_alloc(64, workspace_bytes);
    float *first = calloc(mask_size ? mask_size : 8, sizeof(float));
    float *scores = calloc(FUNCTION(int, ldrnet_score_count)() + 1, sizeof(float));

    int (*run)() = find(mask_size ? "ldrnet_run_mask" : "ldrnet_run");
    if (mask_size) {
        check(run(rgb, first, workspace), "ldrnet_run_mask");
        RECORD(run(rgb, first, workspace));
    } else {
        check(run(rgb, first, scores, workspace), "ldrnet_run");
        RECORD(run(rgb, first, scores, workspace));
    }

    int (*run_step)() = find("ldrnet_run_step");
    for (int step = 0; step < FUNCTION(int, ldrnet_step_count)(); step++)
        RECORD(run_step(step, rgb, workspace));
    printf("%s %zu\n", FUNCTION(const char *, ldrnet_instruction_set)(), workspace_bytes);
}

/* LiteRT's wheel has no headers, so these calls follow version 2.5. It uses one thread. */
static void run_litert(const char *path) {
    enum { CPU_ACCELERATOR = 1 };
    const size_t first_signature = 0;
    void *environment, *model, *options, *compiled, *signature;
    CALL(LiteRtCreateEnvironment, 0, NULL, &environment);
    CALL(LiteRtCreateModelFromFile, environment, path, &model);
    CALL(LiteRtCreateOptions, &options);
    CALL(LiteRtSetOptionsHardwareAccelerators, options, CPU_ACCELERATOR);
    CALL(LiteRtCreateCompiledModel, environment, model, options, &compiled);
    CALL(LiteRtGetModelSignature, model, first_signature, &signature);

#define MAKE_BUFFERS(Side, buffers, count)                                                         \
    size_t count;                                                                                  \
    CALL(LiteRtGetNumSignature##Side##s, signature, &count);                                       \
    void *buffers[count];                                                                          \
    for (size_t index = 0; index < count; index++) {                                               \
        void *tensor, *needs;                                                                      \
        uint64_t type[32];                                                                         \
        CALL(LiteRtGetSignature##Side##TensorByIndex, signature, index, &tensor);                  \
        CALL(LiteRtGetRankedTensorType, tensor, type);                                             \
        CALL(LiteRtGetCompiledModel##Side##BufferRequirements, compiled, first_signature, index,   \
             &needs);                                                                              \
        CALL(LiteRtCreateManagedTensorBufferFromRequirements, environment, type, needs,            \
             &buffers[index]);                                                                     \
    }
    MAKE_BUFFERS(Input, inputs, input_count)
    MAKE_BUFFERS(Output, outputs, output_count)

    int (*run)() = find("LiteRtRunCompiledModel");
    check(run(compiled, first_signature, input_count, inputs, output_count, outputs), "LiteRT");
    RECORD(run(compiled, first_signature, input_count, inputs, output_count, outputs));
}

int main(int count, char **arguments) {
    library = dlopen(arguments[1], RTLD_NOW);
    if (!library) {
        fprintf(stderr, "%s\n", dlerror());
        return 1;
    }
    if (count > 2) run_litert(arguments[2]);
    else run_ours();
}
