/* The step before the model, which makes its input from a camera frame. The workspace is
 *
 *     | the model's input | its mask | `struct scratch`, and then the model's own workspace |
 *
 * Refining and rectifying come later, and use the same memory from its start. */

struct scratch {
    uint8_t strip[WIDEST_STRIP][LINE_BYTES];
    struct resizer resizer;
#ifdef LDRNET_MASK_WIDTH
    struct mask_workspace fitting;
#endif
};

struct workspace {
    uint8_t rgb[3 * WIDTH * (HEIGHT + WIDEST_STRIP) + LINE_BYTES];
#ifdef LDRNET_MASK_WIDTH
    float mask[LDRNET_MASK_HEIGHT][LDRNET_MASK_WIDTH];
#endif
    ALIGNED struct scratch scratch;
};

union any_workspace {
    struct workspace preparing;
    struct refine_workspace refining;
    struct rectify_workspace rectifying;
};

static int fill_input(const ldrnet_frame *frame, struct workspace *workspace) {
    struct job job;
    const int status = open_source(&job.source, frame, workspace);
    if (status) return status;
    job.width = is_sideways(frame) ? HEIGHT : WIDTH, job.height = is_sideways(frame) ? WIDTH : HEIGHT;

    struct scratch *scratch = &workspace->scratch;
    begin_resizing(&scratch->resizer, &job);

    /* Lines go from the top and strips from the right, so that what runs over is overwritten. */
    const int turns = is_sideways(frame) == LINES_FOLLOW_ROWS, lines = turns ? WIDTH : HEIGHT;
    const int step = turns ? -1 : 1, last = turns ? 0 : lines - 1;
    for (int y = lines - 1 - last; y != last + step; y += step) {
        const int slot = y & (job.source.kernels->vector_bytes / 4 - 1);
        uint8_t *rgb = turns ? scratch->strip[slot] : workspace->rgb + 3 * WIDTH * y;
        resized_line(&scratch->resizer, &job, y, step, rgb);
        if (turns && slot == 0)
            job.source.kernels->turn(scratch->strip[0], workspace->rgb + 3 * y, LINE_BYTES, 3 * WIDTH,
                                     HEIGHT);
    }
    return LDRNET_OK;
}

const char *ldrnet_resize_method(void) { return LDRNET_RESIZE_METHOD; }

/* The size is a multiple of the alignment, as aligned_alloc wants it. */
size_t ldrnet_frame_workspace_bytes(void) {
#ifdef HAS_MODEL
    size_t running = offsetof(struct workspace, scratch) + ldrnet_workspace_bytes();
    running += -running % LDRNET_ALIGNMENT;
    if (running > sizeof(union any_workspace)) return running;
#endif
    return sizeof(union any_workspace);
}

int ldrnet_prepare_frame(const ldrnet_frame *frame, uint8_t *__restrict rgb, void *memory) {
    struct workspace *workspace = (struct workspace *)memory;
    const int status = rgb ? fill_input(frame, workspace) : LDRNET_BAD_ARGUMENT;
    if (status) return status;
    for (int number = 0; number < 3 * WIDTH * HEIGHT; number++) rgb[number] = workspace->rgb[number];
    return LDRNET_OK;
}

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
    case LDRNET_NOT_CONVEX: return "These corners are not convex, so they cannot be rectified.";
    default: return "The status is unknown.";
    }
}
