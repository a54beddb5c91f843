/* Calls a library on one NV21 frame, with a system call before and after each function, so that
 * QEMU's instruction counter can tell them apart. The work does not depend on the pixels' values.
 *
 *     frame_calls LIBRARY INSTRUCTION_SET          FRAME_WIDTH, FRAME_HEIGHT, ROTATION are macros */
#include "system.h"
#include "loader.h"

#include "ldrnet.h"

#define CALL(name, ...) ((__typeof__(name) *)find("", #name))(__VA_ARGS__)

void start(size_t *stack) {
    for (auxiliary = stack + stack[0] + 2; *auxiliary++;) {}
    load((const char *)stack[2]);
    if (CALL(ldrnet_use_instruction_set, (const char *)stack[3])) fail("no such instruction set", "");

    enum { LUMA = FRAME_WIDTH * FRAME_HEIGHT };
    static uint8_t pixels[LUMA * 3 / 2], rgb[3 * LDRNET_INPUT_WIDTH * LDRNET_INPUT_HEIGHT];
    static const ldrnet_frame frame = {
        LDRNET_YUV_FULL, FRAME_WIDTH, FRAME_HEIGHT, ROTATION,
        {
            {pixels, LUMA, FRAME_WIDTH, 1},
            {pixels + LUMA + 1, LUMA / 2 - 1, FRAME_WIDTH, 2},
            {pixels + LUMA, LUMA / 2, FRAME_WIDTH, 2},
        },
    };
    void *workspace = allocate(CALL(ldrnet_frame_workspace_bytes));
    __typeof__(ldrnet_run) *run = find("", "ldrnet_run");
    __typeof__(ldrnet_run_frame) *run_frame = find("", "ldrnet_run_frame");
    float corners[8];
    yield();
    int status = run(rgb, corners, NULL, workspace);
    yield();
    status |= run_frame(&frame, corners, NULL, workspace);
    SYSTEM(SYS_EXIT_GROUP, status);
}
