/* The public functions that take camera frames. Their workspace is
 *
 *     | the model's input | the model's workspace, and before the model runs, `struct scratch` | */
#pragma GCC visibility push(default)
#include "ldrnet.h"
#pragma GCC visibility pop

#include "frame_kernels.h"
#include "sampling.h"

#include "planes.h"

/* Kernels work on whole vectors and blocks, and so run over the ends of lines and of the input. */
enum {
    WIDTH = LDRNET_INPUT_WIDTH,
    HEIGHT = LDRNET_INPUT_HEIGHT,
    LONGEST = WIDTH > HEIGHT ? WIDTH : HEIGHT,
    WIDEST_STRIP = WIDEST_VECTOR / 4,
    LINE_BYTES = (3 * LONGEST / WIDEST_VECTOR + 3) * WIDEST_VECTOR,
};

struct scratch {
    uint8_t chunks[3][2 * WIDEST_VECTOR * LONGEST], lines[3][LINE_BYTES];
    uint8_t strip[WIDEST_STRIP][LINE_BYTES], staged[2][2 * LINE_BYTES];
    int32_t starts[3][LONGEST];
    struct tap across[LONGEST], down[LONGEST], spare[LONGEST];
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

static void sample_line(const struct plane *plane, sampler *sample, struct scratch *scratch,
                        int length, int y, int next_y, uint8_t *line) {
    const struct tap *down = &scratch->down[y], *next = &scratch->down[next_y];
    const uint8_t *above = row_of(plane, down->first), *below = row_of(plane, down->second);
    if (plane->is_staged) {
        above = stage_row(plane, above, scratch->across, length, scratch->staged[0]);
        below = stage_row(plane, below, scratch->across, length, scratch->staged[1]);
    }
    sample(above, below, line, plane->chunks, plane->starts, plane->count, plane->advance,
           down->weight, row_of(plane, next->first), row_of(plane, next->second));
}

static int fill_input(const ldrnet_frame *frame, struct workspace *workspace) {
    if (!frame || !workspace || (uintptr_t)workspace % LDRNET_ALIGNMENT) return LDRNET_BAD_ARGUMENT;
    struct plane planes[3];
    int count, status = read_planes(planes, &count, frame);
    if (status) return status;
    const struct frame_kernels *kernels = current_kernels();
    if (!kernels) return LDRNET_UNSUPPORTED_CPU;

    struct scratch *scratch = &workspace->scratch;
    const int sideways = is_sideways(frame), strip_lines = kernels->vector_bytes / 4;
    const int length = sideways ? HEIGHT : WIDTH, lines = sideways ? WIDTH : HEIGHT;
    find_taps(scratch->across, frame->width, length, frame->rotation >= 180);
    find_taps(scratch->down, frame->height, lines, frame->rotation == 90 || frame->rotation == 180);
    for (int number = 0; number < count; number++) {
        planes[number].chunks = scratch->chunks[number];
        planes[number].starts = scratch->starts[number];
        plan_sampling(&planes[number], kernels, scratch->across, length, scratch->spare);
    }

    sampler *sample = sideways ? kernels->sample_columns_first : kernels->sample_rows_first;
    converter *convert = count == 2 ? kernels->convert_paired : kernels->convert_planar;
    /* Lines go from the top and strips from the right, so that what runs over is overwritten. */
    const int step = sideways ? -1 : 1, last = sideways ? 0 : lines - 1;
    for (int y = lines - 1 - last; y != last + step; y += step) {
        const int slot = y & (strip_lines - 1);
        uint8_t *rgb = sideways ? scratch->strip[slot] : workspace->rgb + 3 * WIDTH * y;
        for (int number = 0; number < count; number++)
            sample_line(&planes[number], sample, scratch, length, y, y == last ? y : y + step,
                        is_yuv(frame) ? scratch->lines[number] : rgb);
        if (is_yuv(frame))
            convert(scratch->lines[0], scratch->lines[1], scratch->lines[2], rgb,
                    colour_matrices[frame->format], length);
        if (sideways && slot == 0)
            kernels->turn(scratch->strip[0], workspace->rgb + 3 * y, LINE_BYTES, 3 * WIDTH, length);
    }
    return LDRNET_OK;
}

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
