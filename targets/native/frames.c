/* The public functions that take camera frames. Their workspace is
 *
 *     | the model's input | the model's workspace, and before the model runs, `struct scratch` | */
#pragma GCC visibility push(default)
#include "ldrnet.h"
#pragma GCC visibility pop

#include "frame_kernels.h"
#include "planes.h"

/* Kernels work on whole vectors and blocks, and so run over the ends of lines and of the input. */
enum {
    WIDTH = LDRNET_INPUT_WIDTH,
    HEIGHT = LDRNET_INPUT_HEIGHT,
    LONGEST = WIDTH > HEIGHT ? WIDTH : HEIGHT,
    WIDEST_VECTOR = 64,
    WIDEST_STRIP = WIDEST_VECTOR / 4,
    LINE_BYTES = (3 * LONGEST / WIDEST_VECTOR + 3) * WIDEST_VECTOR,
};

/* A checked frame, and its size once it is resized but not yet turned. */
struct job {
    const ldrnet_frame *frame;
    const struct frame_kernels *kernels;
    struct plane planes[3];
    int plane_count, width, height;
};

/* Either header defines `struct resizer`; `begin_resizing`, which is called once for a frame; and
 * `resized_line`, which writes one line of RGB: a row if LINES_FOLLOW_ROWS, or else a column.
 * `step` is 1 or -1, and tells it which lines it will be asked for next. */
#ifdef HAS_FILTER
#include "filtering.h"
#else
#include "sampling.h"
#endif

struct scratch {
    uint8_t strip[WIDEST_STRIP][LINE_BYTES];
    struct resizer resizer;
};

struct workspace {
    uint8_t rgb[3 * WIDTH * (HEIGHT + WIDEST_STRIP) + LINE_BYTES];
#ifdef LDRNET_MASK_WIDTH
    float mask[LDRNET_MASK_HEIGHT][LDRNET_MASK_WIDTH];
#endif
    _Alignas(LDRNET_ALIGNMENT) struct scratch scratch;
};

static const struct frame_kernels *current_kernels(void) {
    const char *name = ldrnet_instruction_set();
    for (size_t number = 0; number < sizeof frame_kernels / sizeof *frame_kernels; number++) {
        const struct frame_kernels *kernels = &frame_kernels[number];
        if (kernels->condition && !kernels->condition()) continue;
        for (int at = 0; name[at] == kernels->instruction_set[at]; at++)
            if (!name[at]) return kernels;
    }
    return NULL;
}

static int fill_input(const ldrnet_frame *frame, struct workspace *workspace) {
    if (!frame || !workspace || (uintptr_t)workspace % LDRNET_ALIGNMENT) return LDRNET_BAD_ARGUMENT;
    struct job job;
    const int status = read_planes(job.planes, &job.plane_count, frame);
    if (status) return status;
    job.frame = frame, job.kernels = current_kernels();
    if (!job.kernels) return LDRNET_UNSUPPORTED_CPU;
    job.width = is_sideways(frame) ? HEIGHT : WIDTH, job.height = is_sideways(frame) ? WIDTH : HEIGHT;

    struct scratch *scratch = &workspace->scratch;
    begin_resizing(&scratch->resizer, &job);

    /* Lines go from the top and strips from the right, so that what runs over is overwritten. */
    const int turns = is_sideways(frame) == LINES_FOLLOW_ROWS, lines = turns ? WIDTH : HEIGHT;
    const int step = turns ? -1 : 1, last = turns ? 0 : lines - 1;
    for (int y = lines - 1 - last; y != last + step; y += step) {
        const int slot = y & (job.kernels->vector_bytes / 4 - 1);
        uint8_t *rgb = turns ? scratch->strip[slot] : workspace->rgb + 3 * WIDTH * y;
        resized_line(&scratch->resizer, &job, y, step, rgb);
        if (turns && slot == 0)
            job.kernels->turn(scratch->strip[0], workspace->rgb + 3 * y, LINE_BYTES, 3 * WIDTH, HEIGHT);
    }
    return LDRNET_OK;
}

const char *ldrnet_resize_method(void) { return LDRNET_RESIZE_METHOD; }

size_t ldrnet_frame_workspace_bytes(void) {
    size_t running = offsetof(struct workspace, scratch) + ldrnet_workspace_bytes();
    running += -running % LDRNET_ALIGNMENT; /* As aligned_alloc wants it. */
    return running > sizeof(struct workspace) ? running : sizeof(struct workspace);
}

int ldrnet_prepare_frame(const ldrnet_frame *frame, uint8_t *restrict rgb, void *memory) {
    struct workspace *workspace = memory;
    const int status = rgb ? fill_input(frame, workspace) : LDRNET_BAD_ARGUMENT;
    if (status) return status;
    for (int number = 0; number < 3 * WIDTH * HEIGHT; number++) rgb[number] = workspace->rgb[number];
    return LDRNET_OK;
}

#ifdef LDRNET_MASK_WIDTH
int ldrnet_run_frame_mask(const ldrnet_frame *frame, float *mask, void *memory) {
    enum { COLUMNS = LDRNET_MASK_WIDTH, ROWS = LDRNET_MASK_HEIGHT };
    /* For each quarter turn: where the upright mask's first cell goes, its next column and row. */
    static const struct { int first, right, down; } turns[] = {
        {0, 1, COLUMNS},
        {(COLUMNS - 1) * ROWS, -ROWS, 1},
        {COLUMNS * ROWS - 1, -1, -COLUMNS},
        {ROWS - 1, ROWS, -1},
    };
    struct workspace *workspace = memory;
    int status = mask ? fill_input(frame, workspace) : LDRNET_BAD_ARGUMENT;
    if (!status) status = ldrnet_run_mask(workspace->rgb, workspace->mask[0], &workspace->scratch);
    if (status) return status;
    const int turn = frame->rotation / 90;
    for (int y = 0; y < ROWS; y++)
        for (int x = 0, at = turns[turn].first + y * turns[turn].down; x < COLUMNS; x++)
            mask[at + x * turns[turn].right] = workspace->mask[y][x];
    return LDRNET_OK;
}
#else
int ldrnet_run_frame(const ldrnet_frame *frame, float *corners, float *scores, void *memory) {
    struct workspace *workspace = memory;
    int status = corners ? fill_input(frame, workspace) : LDRNET_BAD_ARGUMENT;
    if (!status) status = ldrnet_run(workspace->rgb, corners, scores, &workspace->scratch);
    if (status) return status;
    for (float *corner = corners; corner < corners + 8; corner += 2) {
        for (int turned = 0; turned < frame->rotation; turned += 90) {
            const float x = corner[0];
            corner[0] = corner[1], corner[1] = 1 - x;
        }
        corner[0] *= (float)frame->width, corner[1] *= (float)frame->height;
    }
    return LDRNET_OK;
}
#endif

const char *ldrnet_status_text(int status) {
    switch (status) {
    case LDRNET_OK: return "No error.";
    case LDRNET_BAD_ARGUMENT:
        return "A pointer is null, the workspace is misaligned, or an argument is out of range.";
    case LDRNET_UNSUPPORTED_CPU: return "This processor lacks the instructions that are needed.";
    case LDRNET_BAD_FORMAT: return "The frame's format is unknown.";
    case LDRNET_BAD_SIZE: return "The frame's width and height must be from 1 to 32768.";
    case LDRNET_BAD_ROTATION: return "The frame's rotation must be 0, 90, 180 or 270.";
    case LDRNET_BAD_STRIDE: return "A plane's stride is negative, or smaller than a pixel or a row.";
    case LDRNET_SHORT_PLANE: return "A plane has fewer bytes than its size and strides need.";
    default: return "The status is unknown.";
    }
}
