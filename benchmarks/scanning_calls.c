/* Runs the model, and then refines and tracks, with a system call before and after each so that
 * QEMU's instruction counter can tell them apart.
 *
 *     scanning_calls LIBRARY INSTRUCTION_SET < REQUEST > DOCUMENT
 *
 * A request is `struct request`, and then an NV21 frame with even sides. */
#include "system.h"
#include "loader.h"

#include "ldrnet.h"

#define FUNCTION(name) ((__typeof__(name) *)find("", #name))

static struct request { int32_t width, height; ldrnet_document document; } request;

static void *read_all(void *data, long size) {
    for (long done = 0, moved; done < size; done += moved)
        if ((moved = SYSTEM(SYS_READ, 0, (char *)data + done, size - done)) <= 0)
            fail("the request is cut short", "");
    return data;
}

void start(size_t *stack) {
    for (auxiliary = stack + stack[0] + 2; *auxiliary++;) {}
    load((const char *)stack[2]);
    if (FUNCTION(ldrnet_use_instruction_set)((const char *)stack[3])) fail("no such instruction set", "");

    read_all(&request, sizeof request);
    const int width = request.width, luma = width * request.height;
    const uint8_t *pixels = read_all(allocate(luma * 3 / 2), luma * 3 / 2);
    static ldrnet_frame frame;
    frame.format = LDRNET_YUV_FULL, frame.width = width, frame.height = request.height;
    frame.planes[0] = (ldrnet_plane){pixels, luma, width, 1};
    frame.planes[1] = (ldrnet_plane){pixels + luma + 1, luma / 2 - 1, width, 2};
    frame.planes[2] = (ldrnet_plane){pixels + luma, luma / 2, width, 2};

    static uint8_t rgb[3 * LDRNET_INPUT_WIDTH * LDRNET_INPUT_HEIGHT];
    static ldrnet_tracker tracker;
    ldrnet_document *document = &request.document;
    void *workspace = allocate(FUNCTION(ldrnet_frame_workspace_bytes)());
    __typeof__(ldrnet_run) *run = FUNCTION(ldrnet_run);
    __typeof__(ldrnet_refine) *refine = FUNCTION(ldrnet_refine);
    __typeof__(ldrnet_track) *track = FUNCTION(ldrnet_track);
    float corners[8];
    int status = track(&tracker, 0, document, NULL);
    yield();
    status |= run(rgb, corners, NULL, workspace);
    yield();
    status |= refine(&frame, document->corners, document->certainty, workspace);
    status |= track(&tracker, 0.03125, document, NULL);
    SYSTEM(SYS_WRITE, 1, document, sizeof *document);
    SYSTEM(SYS_EXIT_GROUP, status);
}
