/* Prepares the frame on standard input, with a page that cannot be touched beside every buffer, and
 * writes the status and the model's input. It stands in for the model, and needs no C library.
 * Built for a mask model, it then reads a mask and writes the document that is finished from it. */
#include "system.h"

#include "ldrnet.h"

static const char *instruction_set;
const char *ldrnet_instruction_set(void) { return instruction_set; }
size_t ldrnet_workspace_bytes(void) { return 0; }
int ldrnet_run(const uint8_t *rgb, float *corners, float *scores, void *workspace) { return 1; }
int ldrnet_run_mask(const uint8_t *rgb, float *mask, void *workspace) { return 1; }

static struct {
    int32_t at_end, format, width, height, rotation, block_sizes[3];
    struct { int32_t block, offset, size, row_stride, pixel_stride; } planes[3];
} request;

static uint8_t *guarded(size_t size) {
    size_t page = auxiliary_value(PAGE_SIZE_KEY), room = (size + page) & -page;
    uint8_t *start = (uint8_t *)map(NULL, room + 2 * page, 0, ANONYMOUS, -1, 0) + page;
    map(start, room, READABLE | WRITABLE, ANONYMOUS | FIXED, -1, 0);
    for (size_t at = 0; request.at_end && at < room; at++) start[at] = 0xFF;
    return request.at_end ? start + room - size : start;
}

static void *transfer(long call, void *data, long size) {
    for (long done = 0, moved; done < size; done += moved)
        if ((moved = SYSTEM(call, call == SYS_WRITE, (char *)data + done, size - done)) <= 0)
            fail("a pipe is closed", "");
    return data;
}

void start(size_t *stack) {
    instruction_set = (const char *)stack[2];
    for (auxiliary = stack + stack[0] + 2; *auxiliary++;) {}
    transfer(SYS_READ, &request, sizeof request);
    uint8_t *blocks[3];
    for (int number = 0; number < 3; number++) {
        long size = request.block_sizes[number];
        blocks[number] = transfer(SYS_READ, guarded(size), size);
    }
    static ldrnet_frame frame;
    frame.format = request.format, frame.rotation = request.rotation;
    frame.width = request.width, frame.height = request.height;
    for (int number = 0; number < 3; number++) {
        ldrnet_plane *plane = &frame.planes[number];
        plane->data = blocks[request.planes[number].block] + request.planes[number].offset;
        plane->size = request.planes[number].size;
        plane->row_stride = request.planes[number].row_stride;
        plane->pixel_stride = request.planes[number].pixel_stride;
    }
    const long size = 3 * LDRNET_INPUT_WIDTH * LDRNET_INPUT_HEIGHT;
    uint8_t *rgb = guarded(size);
    uint8_t status = ldrnet_prepare_frame(&frame, rgb, guarded(ldrnet_frame_workspace_bytes()));
    transfer(SYS_WRITE, &status, 1);
    transfer(SYS_WRITE, rgb, size);
#ifdef LDRNET_MASK_WIDTH
    const long mask_bytes = sizeof(float) * LDRNET_MASK_WIDTH * LDRNET_MASK_HEIGHT;
    const float *mask = transfer(SYS_READ, guarded(mask_bytes), mask_bytes);
    ldrnet_document *document = (ldrnet_document *)guarded(sizeof *document);
    void *workspace = guarded(ldrnet_frame_workspace_bytes());
    if (ldrnet_finish(&frame, LDRNET_REFINE_ON, mask, NULL, document, workspace))
        fail("ldrnet_finish refused the frame", "");
    transfer(SYS_WRITE, document, sizeof *document);
#endif
    SYSTEM(SYS_EXIT_GROUP, 0);
}
