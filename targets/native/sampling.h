/* Plans how the generated kernels sample one plane of a frame. */

enum { WIDEST_VECTOR = 64, WIDEST_WINDOW = 128, WEIGHT_BITS = 7 };

/* result = blend(pixel[first], pixel[second], weight), as in ldrdeploy/data/resize.py. */
struct tap { int first, second, weight; };

/* Channels that are read together: R, G and B; Y; U or V; or U and V where they lie side by side. */
struct plane {
    const uint8_t *data;
    size_t row_stride;
    int pixel_stride, row_bytes, shift; /* `shift` is 1 for half as many pixels each way. */
    int channels, channel_offsets[3];

    /* The plan, with memory for one chunk a pixel. */
    int count, advance, is_staged;
    int32_t *starts;
    uint8_t *chunks;
};

static inline int least(int first, int second) { return first < second ? first : second; }
static inline int greatest(int first, int second) { return first > second ? first : second; }

static void find_taps(struct tap *taps, int source, int target, int is_reversed) {
    const int one = 1 << WEIGHT_BITS, last = source - 1;
    for (int number = 0; number < target; number++) {
        /* In doubles, which hold these numbers exactly, since armv7 cannot divide integers. */
        int centre = (int)(((2.0 * number + 1) * source * one + target) / (2.0 * target));
        int position = least(greatest(centre - one / 2, 0), last * one);
        int first = position >> WEIGHT_BITS, second = least(first + 1, last);
        taps[number].first = is_reversed ? last - first : first;
        taps[number].second = is_reversed ? last - second : second;
        taps[number].weight = position % one << (15 - WEIGHT_BITS);
    }
}

static inline int offset_of(const struct plane *plane, int x) {
    return (x >> plane->shift) * plane->pixel_stride;
}

/* Cuts the line into chunks of `pixels`, unless the taps of one do not fit a window. */
static int try_chunks(struct plane *planned, const struct frame_kernels *kernels,
                      const struct tap *taps, int length, int pixels) {
    const struct plane plane = *planned;
    const int vector = kernels->vector_bytes, window = kernels->window_bytes;
    const int reach = greatest(plane.channel_offsets[0], plane.channel_offsets[plane.channels - 1]);
    int count = 0;
    for (int first = 0; first < length; first += pixels, count++) {
        int stop = least(first + pixels, length);
        int low = offset_of(&plane, least(taps[first].first, taps[stop - 1].second));
        int high = offset_of(&plane, greatest(taps[first].first, taps[stop - 1].second)) + reach;
        if (high - low >= window) return 0;
        int start = plane.starts[count] = least(low, plane.row_bytes - window);
        uint16_t *offsets = (uint16_t *)(plane.chunks + 2 * vector * count);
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
    planned->count = count, planned->advance = pixels * plane.channels;
    return 1;
}

static int plan_chunks(struct plane *plane, const struct frame_kernels *kernels,
                       const struct tap *taps, int length) {
    if (plane->row_bytes < kernels->window_bytes) return 0;
    for (int pixels = (int)(kernels->vector_bytes / 2.0 / plane->channels); pixels; pixels--)
        if (try_chunks(plane, kernels, taps, length, pixels)) return 1;
    return 0;
}

/* Where rows are narrower than a window, or pixels further apart, the taps are first copied side by
 * side by `stage_row`. `spare` has room for the taps of such rows. */
static void plan_sampling(struct plane *plane, const struct frame_kernels *kernels,
                       const struct tap *taps, int length, struct tap *spare) {
    plane->is_staged = !plan_chunks(plane, kernels, taps, length);
    if (!plane->is_staged) return;
    struct plane staged = *plane;
    staged.pixel_stride = plane->channels, staged.shift = 0;
    staged.row_bytes = 2 * plane->channels * length + WIDEST_WINDOW;
    for (int channel = 0; channel < 3; channel++) staged.channel_offsets[channel] = channel;
    for (int x = 0; x < length; x++) spare[x] = (struct tap){2 * x, 2 * x + 1, taps[x].weight};
    plan_chunks(&staged, kernels, spare, length);
    plane->count = staged.count, plane->advance = staged.advance;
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
    return plane->data + (y >> plane->shift) * plane->row_stride;
}
