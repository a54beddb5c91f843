/* Resizes a frame with the filter of frame_kernels.h, as ldrdeploy/data/resize.py defines it.
 * ldrdeploy/codegen/frames/filtering.py describes the kernels. They leave each plane transposed. */

enum {
    LINES_FOLLOW_ROWS = 0,
    SHORTEST = WIDTH < HEIGHT ? WIDTH : HEIGHT,
    /* A span is as wide as OVERLAP results, or as a few pixels where that is more. */
    OVERLAP = CURVE_PIECES && ANTIALIASES ? 2 * CURVE_PIECES : 1,
    MOST_TAPS = OVERLAP * LDRNET_MAX_FRAME_SIDE / SHORTEST + 4,
    MOST_WEIGHTS = ANTIALIASES * OVERLAP * LDRNET_MAX_FRAME_SIDE + 6 * LONGEST,
    PLANE_LINE_BYTES = (LONGEST / WIDEST_VECTOR + 1) * WIDEST_VECTOR,
};
#if LDRNET_INPUT_WIDTH > 16384 || LDRNET_INPUT_HEIGHT > 16384
#error "Positions along an axis must fit an int."
#endif

/* One result is the weighted sum of `count` samples from `first` on. */
struct span { int32_t first, count, first_weight; };

struct axis {
    struct span spans[LONGEST];
    int16_t weights[MOST_WEIGHTS];
};

struct resizer {
    int32_t lines[STRIP_LINES][LINE_SUMS], columns[TILE_BYTES][STRIP_LINES];
    int32_t totals[3][LONGEST][STRIP_LINES];
    uint8_t resized[3][LONGEST][PLANE_LINE_BYTES];
    struct axis across, down;
    int32_t shares[MOST_TAPS];
};

/* How much a pixel counts. Lengths are in the units of `filter_weights` in resize.py. */
static int share_at(int distance, int unit, int source, int target) {
    if (!CURVE_PIECES) return least(source + target - distance, 2 * least(source, target));
    const int step = quotient((double)distance * (1 << DISTANCE_BITS), unit);
    int share = 0;
    for (int term = 0; term < 4; term++)
        share = (share * step >> DISTANCE_BITS) + curve[step >> DISTANCE_BITS][term];
    return share;
}

/* Finds the weights that take `source` pixels of the upright image to `target`, and lists them in
 * the order of the plane's memory. Where `shift` is 1, two pixels share a sample and its weight.
 * The plane has `samples` along this axis. */
static void plan_axis(struct axis *axis, int32_t *shares, int source, int target, int is_reversed,
                      int shift, int samples, int is_enlarged) {
    const int unit = 2 * (ANTIALIASES ? greatest(source, target) : target);
    const int reach = CURVE_PIECES ? CURVE_PIECES * unit : source + target;
    const int margin = ANTIALIASES ? 0 : CURVE_PIECES;
    const int origin = is_reversed ? source - 1 : 0, direction = is_reversed ? -1 : 1;
    int used = 0;
    for (int result = 0; result < target; result++) {
        const int centre = (2 * result + 1) * source;
        const int start = greatest(quotient(centre - reach + 5 * target, 2 * target) - 2, -margin);
        const int stop = least(quotient(centre + reach + target - 1, 2 * target), source + margin);
        /* Pixels beyond `low` and `high` give their shares to those two. */
        const int low = greatest(start, 0), most = !CURVE_PIECES && is_enlarged ? 2 : source;
        const int high = least(least(stop, low + most), source) - 1;
        const int from = least((origin + direction * low) >> shift, samples - 1);
        const int to = least((origin + direction * high) >> shift, samples - 1);
        const int first = least(from, to), count = greatest(from, to) - first + 1;

        int total = 0;
        for (int tap = 0; tap < count; tap++) shares[tap] = 0;
        for (int pixel = start; pixel < stop; pixel++) {
            const int offset = (2 * pixel + 1) * target - centre;
            const int share = share_at(greatest(offset, -offset), unit, source, target);
            const int sample = (origin + direction * least(greatest(pixel, low), high)) >> shift;
            shares[least(sample, samples - 1) - first] += share;
            total += share;
        }

        /* The running total starts at one whole, so that it is never negative. */
        int16_t *weights = axis->weights + used;
        double running = total;
        int before = 1 << FILTER_BITS;
        for (int tap = from - first; tap >= 0 && tap < count; tap += direction) {
            running += shares[tap];
            const int rounded = quotient(running * (2 << FILTER_BITS) + total, 2.0 * total);
            weights[tap] = (int16_t)(rounded - before), before = rounded;
        }
        weights[count] = 0;
        const struct span span = {first, count, used};
        axis->spans[result] = span;
        used += count + count % 2;
    }
}

/* Adds the plane's pixels from `start` to `stop` to the totals of the strip that begins at `top`. */
static void add_tile(struct resizer *resizer, const struct job *job, const struct plane *plane,
                     int top, int start, int stop) {
    const struct frame_kernels *kernels = job->source.kernels;
    const int size = (stop - start - 1) * plane->pixel_stride + plane->channels;
    for (int y = top; y < least(top + STRIP_LINES, job->height); y++) {
        const struct span *span = &resizer->down.spans[y];
        (size < kernels->vector_bytes ? kernels->sum_short_rows : kernels->sum_rows)(
            plane->data + span->first * plane->row_stride + start * plane->pixel_stride,
            resizer->down.weights + span->first_weight, resizer->lines[y - top],
            (int32_t)plane->row_stride, span->count, size);
    }
    kernels->transpose(resizer->lines[0], resizer->columns[0], size);
    for (int channel = 0; channel < plane->channels; channel++)
        kernels->sum_columns(resizer->columns[plane->channel_offsets[channel]], resizer->across.spans,
                             resizer->across.weights, resizer->totals[channel][0], job->width, start,
                             stop, plane->pixel_stride);
}

/* Fills `resized` from `first_channel` on, with one transposed image for each of its channels. */
static void resize_plane(struct resizer *resizer, const struct job *job, const struct plane *plane,
                         int first_channel) {
    /* Tiles are of even widths, so that the last one is not left to the slow kernel. */
    const int width = plane->width;
    const int widest = quotient(TILE_BYTES - plane->channels, plane->pixel_stride) + 1;
    const int tile = quotient(width - 1, quotient(width - 1, widest) + 1) + 1;
    for (int top = 0; top < job->height; top += STRIP_LINES) {
        for (int channel = 0; channel < plane->channels; channel++)
            for (int x = 0; x < job->width; x++)
                for (int line = 0; line < STRIP_LINES; line++) resizer->totals[channel][x][line] = 0;
        for (int start = 0; start < width; start += tile)
            add_tile(resizer, job, plane, top, start, least(start + tile, width));
        for (int channel = 0; channel < plane->channels; channel++)
            job->source.kernels->round_totals(resizer->totals[channel][0],
                                       &resizer->resized[first_channel + channel][0][top], job->width,
                                       PLANE_LINE_BYTES);
    }
}

static void begin_resizing(struct resizer *resizer, const struct job *job) {
    const ldrnet_frame *frame = job->source.frame;
    const int is_enlarged = frame->width < job->width || frame->height < job->height;
    for (int number = 0; number < job->source.plane_count; number++) {
        const struct plane *plane = &job->source.planes[number];
        if (number < 2) { /* V has the weights of U. */
            plan_axis(&resizer->across, resizer->shares, frame->width, job->width,
                      reverses_columns(frame), plane->shift, plane->width, is_enlarged);
            plan_axis(&resizer->down, resizer->shares, frame->height, job->height,
                      reverses_rows(frame), plane->shift, plane->height, is_enlarged);
        }
        resize_plane(resizer, job, plane, number);
    }
}

static void resized_line(struct resizer *resizer, const struct job *job, int x, int step,
                         uint8_t *rgb) {
    (void)step;
    (is_yuv(job->source.frame) ? job->source.kernels->convert_planar : job->source.kernels->interleave)(
        resizer->resized[0][x], resizer->resized[1][x], resizer->resized[2][x], rgb,
        colour_matrices[job->source.frame->format], job->height);
}
