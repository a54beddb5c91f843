/* Checks a caller's frame, and finds the planes in it. */

/* Channels that are read together: R, G and B; Y; U or V; or U and V where they lie side by side. */
struct plane {
    const uint8_t *data;
    size_t row_stride;
    int pixel_stride, row_bytes, shift; /* `shift` is 1 for half as many pixels each way. */
    int channels, channel_offsets[3];
    int width, height; /* In samples. Where an odd side was rounded down, the last covers 3 pixels. */
};

/* The column and the row of the plane that hold the frame's pixel (x, y). */
static inline int sample_column(const struct plane *plane, int x) {
    return least(x >> plane->shift, plane->width - 1);
}
static inline int sample_row(const struct plane *plane, int y) {
    return least(y >> plane->shift, plane->height - 1);
}

static inline int is_rotation(int degrees) { return degrees % 90 == 0 && (unsigned)degrees <= 270; }
static inline int is_yuv(const ldrnet_frame *frame) { return frame->format >= LDRNET_YUV_FULL; }
static inline int is_sideways(const ldrnet_frame *frame) { return frame->rotation % 180 != 0; }

/* Whether the upright image meets the frame's columns, or its rows, from the last to the first. */
static inline int reverses_columns(const ldrnet_frame *frame) { return frame->rotation >= 180; }
static inline int reverses_rows(const ldrnet_frame *frame) {
    return frame->rotation == 90 || frame->rotation == 180;
}

/* `rounding` is added to the frame's sides before they are halved for U and V. */
static int plane_from(struct plane *plane, const ldrnet_frame *frame, int number, int rounding) {
    const ldrnet_plane *given = &frame->planes[number];
    const int has_alpha = frame->format == LDRNET_RGBA || frame->format == LDRNET_BGRA;
    const int blue_first = frame->format == LDRNET_BGR || frame->format == LDRNET_BGRA;
    const int shift = number > 0, channels = is_yuv(frame) ? 1 : 3, bytes = channels + has_alpha;
    const int64_t width = greatest((frame->width + rounding) >> shift, 1);
    const int64_t height = greatest((frame->height + rounding) >> shift, 1);
    const int64_t pixel_stride = given->pixel_stride ? given->pixel_stride : bytes;
    const int64_t row_stride = given->row_stride ? given->row_stride : width * pixel_stride;
    const int64_t row_bytes = (width - 1) * pixel_stride + bytes;
    if (!given->data) return LDRNET_BAD_ARGUMENT;
    if (pixel_stride < bytes || row_stride < row_bytes || row_stride > INT32_MAX)
        return LDRNET_BAD_STRIDE;
    if (given->size < (uint64_t)((height - 1) * row_stride + row_bytes)) return LDRNET_SHORT_PLANE;
    /* Without a stride, only the size tells rounded-down rows from a rounded-up plane that is cut short. */
    const int stride_is_guessed = shift && !rounding && frame->width % 2 && !given->row_stride;
    if (stride_is_guessed && given->size > (uint64_t)(height * row_stride)) return LDRNET_SHORT_PLANE;

    plane->data = given->data, plane->shift = shift, plane->channels = channels;
    plane->row_stride = (size_t)row_stride, plane->pixel_stride = (int)pixel_stride;
    plane->row_bytes = (int)row_bytes, plane->width = (int)width, plane->height = (int)height;
    for (int channel = 0; channel < 3; channel++)
        plane->channel_offsets[channel] = blue_first ? 2 - channel : channel;
    return LDRNET_OK;
}

/* Makes `u` read V too, if the two are interleaved as in NV12 and NV21. */
static int pair_chroma(struct plane *u, const struct plane *v) {
    const int v_first = v->data + 1 == u->data;
    if (!v_first && u->data + 1 != v->data) return 0;
    if (u->pixel_stride != v->pixel_stride || u->row_stride != v->row_stride) return 0;
    u->data -= v_first, u->row_bytes++, u->channels = 2;
    u->channel_offsets[0] = v_first, u->channel_offsets[1] = !v_first;
    return 1;
}

static int read_planes(struct plane planes[3], int *count, const ldrnet_frame *frame) {
    if (frame->format < LDRNET_RGB || frame->format > LDRNET_YUV_709_VIDEO) return LDRNET_BAD_FORMAT;
    if (least(frame->width, frame->height) < 1) return LDRNET_BAD_SIZE;
    if (greatest(frame->width, frame->height) > LDRNET_MAX_FRAME_SIDE) return LDRNET_BAD_SIZE;
    if (!is_rotation(frame->rotation)) return LDRNET_BAD_ROTATION;
    int status = plane_from(&planes[0], frame, 0, 0);
    *count = 1;
    if (status || !is_yuv(frame)) return status;
    /* Most libraries round half of an odd side up, but Android's ImageReader rounds it down. */
    for (int rounding = 1; rounding >= 0; rounding--) {
        status = plane_from(&planes[1], frame, 1, rounding);
        if (!status) status = plane_from(&planes[2], frame, 2, rounding);
        if (!status) break;
    }
    if (!status) *count = 3 - pair_chroma(&planes[1], &planes[2]);
    return status;
}

/* A frame that has been checked, and the kernels to read it with. */
struct source {
    const ldrnet_frame *frame;
    const struct frame_kernels *kernels;
    struct plane planes[3];
    int plane_count;
};

/* The first thing that a public function does with a frame and a workspace. */
static int open_source(struct source *source, const ldrnet_frame *frame, const void *workspace) {
    if (!frame || !workspace || (uintptr_t)workspace % LDRNET_ALIGNMENT) return LDRNET_BAD_ARGUMENT;
    const int status = read_planes(source->planes, &source->plane_count, frame);
    if (status) return status;
    source->frame = frame, source->kernels = current_kernels();
    return source->kernels ? LDRNET_OK : LDRNET_UNSUPPORTED_CPU;
}
