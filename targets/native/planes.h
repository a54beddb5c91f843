/* Checks a caller's frame, and finds the planes in it. */

/* Channels that are read together: R, G and B; Y; U or V; or U and V where they lie side by side. */
struct plane {
    const uint8_t *data;
    size_t row_stride;
    int pixel_stride, row_bytes, shift; /* `shift` is 1 for half as many pixels each way. */
    int channels, channel_offsets[3];
};

static inline int least(int first, int second) { return first < second ? first : second; }
static inline int greatest(int first, int second) { return first > second ? first : second; }

/* Divides whole numbers in doubles, which hold them exactly, since armv7 cannot divide integers. */
static inline int quotient(double dividend, double divisor) { return (int)(dividend / divisor); }

static inline int is_yuv(const ldrnet_frame *frame) { return frame->format >= LDRNET_YUV_FULL; }
static inline int is_sideways(const ldrnet_frame *frame) { return frame->rotation % 180 != 0; }

/* Whether the upright image meets the frame's columns, or its rows, from the last to the first. */
static inline int reverses_columns(const ldrnet_frame *frame) { return frame->rotation >= 180; }
static inline int reverses_rows(const ldrnet_frame *frame) {
    return frame->rotation == 90 || frame->rotation == 180;
}

static int plane_from(struct plane *plane, const ldrnet_frame *frame, int number) {
    const ldrnet_plane *given = &frame->planes[number];
    const int has_alpha = frame->format == LDRNET_RGBA || frame->format == LDRNET_BGRA;
    const int blue_first = frame->format == LDRNET_BGR || frame->format == LDRNET_BGRA;
    const int shift = number > 0, channels = is_yuv(frame) ? 1 : 3, bytes = channels + has_alpha;
    const int64_t width = (frame->width + shift) >> shift, height = (frame->height + shift) >> shift;
    const int64_t pixel_stride = given->pixel_stride ? given->pixel_stride : bytes;
    const int64_t row_stride = given->row_stride ? given->row_stride : width * pixel_stride;
    const int64_t row_bytes = (width - 1) * pixel_stride + bytes;
    if (!given->data) return LDRNET_BAD_ARGUMENT;
    if (pixel_stride < bytes || row_stride < row_bytes || row_stride > INT32_MAX)
        return LDRNET_BAD_STRIDE;
    if (given->size < (uint64_t)((height - 1) * row_stride + row_bytes)) return LDRNET_SHORT_PLANE;

    plane->data = given->data, plane->shift = shift, plane->channels = channels;
    plane->row_stride = (size_t)row_stride, plane->pixel_stride = (int)pixel_stride;
    plane->row_bytes = (int)row_bytes;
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
    if (frame->rotation % 90 || (unsigned)frame->rotation > 270) return LDRNET_BAD_ROTATION;
    *count = is_yuv(frame) ? 3 : 1;
    for (int number = 0; number < *count; number++) {
        int status = plane_from(&planes[number], frame, number);
        if (status) return status;
    }
    if (is_yuv(frame)) *count -= pair_chroma(&planes[1], &planes[2]);
    return LDRNET_OK;
}
