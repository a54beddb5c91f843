/* Resizes a frame by `bilinear` or `nearest`: plans how the generated kernels sample each plane. */

enum { LINES_FOLLOW_ROWS = 1, WIDEST_WINDOW = 128, WEIGHT_BITS = 7, PAGE_LOOKAHEAD = 8 };

/* result = blend(pixel[first], pixel[second], weight), as in ldrdeploy/data/resize.py. */
struct tap { int first, second, weight; };

/* How one plane is sampled, with memory for one chunk a pixel. */
struct plan {
    ALIGNED uint8_t chunks[2 * WIDEST_VECTOR * LONGEST];
    int32_t starts[LONGEST];
    int count, advance, is_staged;
};

struct resizer {
    struct plan plans[3];
    uint8_t lines[3][LINE_BYTES], staged[2][2 * LINE_BYTES];
    struct tap across[LONGEST], down[LONGEST], spare[LONGEST];
};

static void find_taps(struct tap *taps, int source, int target, int is_reversed) {
    const int one = 1 << WEIGHT_BITS, last = source - 1;
    for (int number = 0; number < target; number++) {
        const double middle = (2.0 * number + 1) * source;
        int position = quotient(middle * one + target, 2.0 * target) - one / 2;
        if (IS_NEAREST) position = quotient(middle, 2.0 * target) * one;
        position = least(greatest(position, 0), last * one);
        int first = position >> WEIGHT_BITS, second = least(first + !IS_NEAREST, last);
        taps[number].first = is_reversed ? last - first : first;
        taps[number].second = is_reversed ? last - second : second;
        taps[number].weight = position % one << (15 - WEIGHT_BITS);
    }
}

static inline int offset_of(const struct plane *plane, int x) {
    return sample_column(plane, x) * plane->pixel_stride;
}

/* Cuts the line into chunks of `pixels`, unless the taps of one do not fit a window. */
static int try_chunks(struct plan *plan, const struct plane plane,
                      const struct frame_kernels *kernels, const struct tap *taps, int length,
                      int pixels) {
    const int vector = kernels->vector_bytes, window = kernels->window_bytes;
    const int reach = greatest(plane.channel_offsets[0], plane.channel_offsets[plane.channels - 1]);
    int count = 0;
    for (int first = 0; first < length; first += pixels, count++) {
        int stop = least(first + pixels, length);
        int low = offset_of(&plane, least(taps[first].first, taps[stop - 1].second));
        int high = offset_of(&plane, greatest(taps[first].first, taps[stop - 1].second)) + reach;
        if (high - low >= window) return 0;
        int start = plan->starts[count] = least(low, plane.row_bytes - window);
        uint16_t *offsets = (uint16_t *)(plan->chunks + 2 * vector * count);
        uint16_t *weights = offsets + vector / 2;
        for (const struct tap *tap = taps + first; tap < taps + stop; tap++) {
            int pair = offset_of(&plane, tap->first) - start;
            pair += (offset_of(&plane, tap->second) - start) * 0x100;
            for (int channel = 0; channel < 3 && channel < plane.channels; channel++) {
                *offsets++ = (uint16_t)(pair + plane.channel_offsets[channel] * 0x101);
                *weights++ = (uint16_t)tap->weight;
            }
        }
    }
    plan->count = count, plan->advance = pixels * plane.channels;
    return 1;
}

static int plan_chunks(struct plan *plan, const struct plane *plane,
                       const struct frame_kernels *kernels, const struct tap *taps, int length) {
    if (plane->row_bytes < kernels->window_bytes) return 0;
    for (int pixels = quotient(kernels->vector_bytes, 2 * plane->channels); pixels; pixels--)
        if (try_chunks(plan, *plane, kernels, taps, length, pixels)) return 1;
    return 0;
}

/* Where rows are narrower than a window, or pixels further apart, the taps are first copied side by
 * side by `stage_row`. `spare` has room for the taps of such rows. */
static void plan_sampling(struct plan *plan, const struct plane *plane,
                          const struct frame_kernels *kernels, const struct tap *taps, int length,
                          struct tap *spare) {
    plan->is_staged = !plan_chunks(plan, plane, kernels, taps, length);
    if (!plan->is_staged) return;
    struct plane staged = *plane;
    staged.pixel_stride = plane->channels, staged.shift = 0, staged.width = 2 * length;
    staged.row_bytes = 2 * plane->channels * length + WIDEST_WINDOW;
    for (int channel = 0; channel < 3; channel++) staged.channel_offsets[channel] = channel;
    for (int x = 0; x < length; x++)
        spare[x].first = 2 * x, spare[x].second = 2 * x + 1, spare[x].weight = taps[x].weight;
    plan_chunks(plan, &staged, kernels, spare, length);
}

static const uint8_t *stage_row(const struct plane *plane, const uint8_t *row,
                                const struct tap *taps, int length, uint8_t *staged) {
    uint8_t *byte = staged;
    for (int number = 0; number < 2 * length; number++) {
        const struct tap *tap = &taps[number / 2];
        const uint8_t *pixel = row + offset_of(plane, number % 2 ? tap->second : tap->first);
        for (int channel = 0; channel < plane->channels; channel++)
            *byte++ = pixel[plane->channel_offsets[channel]];
    }
    return staged;
}

static inline const uint8_t *row_of(const struct plane *plane, int y) {
    return plane->data + sample_row(plane, y) * plane->row_stride;
}

/* The two rows that line `y` blends, or those of the nearest line that exists. */
static inline const struct tap *row_taps(const struct resizer *resizer, const struct job *job, int y) {
    return &resizer->down[least(greatest(y, 0), job->height - 1)];
}

/* Nearly every line reads a new page, and a TLB miss takes several trips to main memory. So each page
 * is touched PAGE_LOOKAHEAD lines early, well before the kernel prefetches the rest of its bytes.
 * In a chroma plane the lines are closer together, and one touch for each reaches most pages. */
static inline void prefetch_pages(const struct plane *plane, const struct tap *rows) {
    const int upper = least(rows->first, rows->second), lower = greatest(rows->first, rows->second);
    PREFETCH_TO_SECOND_LEVEL(row_of(plane, upper));
    if (!plane->shift) PREFETCH_TO_SECOND_LEVEL(row_of(plane, lower) + plane->row_bytes - 1);
}

static void begin_resizing(struct resizer *resizer, const struct job *job) {
    const ldrnet_frame *frame = job->source.frame;
    find_taps(resizer->across, frame->width, job->width, reverses_columns(frame));
    find_taps(resizer->down, frame->height, job->height, reverses_rows(frame));
    for (int number = 0; number < job->source.plane_count; number++)
        plan_sampling(&resizer->plans[number], &job->source.planes[number], job->source.kernels, resizer->across,
                      job->width, resizer->spare);
}

static void resized_line(struct resizer *resizer, const struct job *job, int y, int step,
                         uint8_t *rgb) {
    const ldrnet_frame *frame = job->source.frame;
    const struct frame_kernels *kernels = job->source.kernels;
    const struct tap *down = &resizer->down[y], *next = row_taps(resizer, job, y + step);
    const struct tap *later = row_taps(resizer, job, y + PAGE_LOOKAHEAD * step);
    for (int number = 0; number < job->source.plane_count; number++) {
        const struct plane *plane = &job->source.planes[number];
        const struct plan *plan = &resizer->plans[number];
        const uint8_t *above = row_of(plane, down->first), *below = row_of(plane, down->second);
        prefetch_pages(plane, later);
        if (plan->is_staged) {
            above = stage_row(plane, above, resizer->across, job->width, resizer->staged[0]);
            below = stage_row(plane, below, resizer->across, job->width, resizer->staged[1]);
        }
        (is_sideways(frame) ? kernels->sample_columns_first : kernels->sample_rows_first)(
            above, below, is_yuv(frame) ? resizer->lines[number] : rgb, plan->chunks, plan->starts,
            plan->count, plan->advance, down->weight, row_of(plane, next->first),
            row_of(plane, next->second));
    }
    if (!is_yuv(frame)) return;
    (job->source.plane_count == 2 ? kernels->convert_paired : kernels->convert_planar)(
        resizer->lines[0], resizer->lines[1], resizer->lines[2], rgb, colour_matrices[frame->format],
        job->width);
}
