/* Moves each side of a quadrilateral onto the edge that the frame shows. For each side:
 *
 *   1. Read a sparse strip of the frame across it.
 *   2. Find the few strongest lines in the strip.
 *   3. Follow each to the edge's own points, and fit a line to them, or an arc if the paper curls.
 *   4. Score each edge for how much it looks like a document's, against keeping the model's side.
 *   5. Fit the winner again, to samples that lie closer together.
 *
 * ldrdeploy/codegen/frames/refining.py has the pixel loops, and describes the strip. */

enum {
    SEGMENT_STATIONS = STATIONS / SEGMENTS,
    STRIP_MIDDLE = STRIP_SAMPLES / 2,
    STRIP_REACH = STRIP_MIDDLE - 6, /* An edge needs six samples on either hand to be judged. */
    FINE_SAMPLES = 20,
    MOST_EDGES = 4,
    SHORTEST_SIDE = 32, /* In pixels. Frames and sides that are smaller are left alone. */
    SMALLEST_FRAME = 96
};

#define SEARCHED_SHARE 0.05 /* How far to look on either hand, as a share of the diagonal */
#define STATION_SPAN 0.92   /* The share of a side that is read, which leaves out rounded corners */
#define LEAST_CERTAINTY 0.8

/* The margins are for vectors that start before the first row, or end after the last. */
struct refine_workspace {
    ALIGNED uint8_t samples_margin[64];
    uint8_t samples[3][STATIONS][STRIP_SAMPLES], samples_end[64];
    int16_t gradients_margin[32], gradients[3][STATIONS][STRIP_SAMPLES], gradients_end[32];
    int8_t votes[64 + 3 * STATIONS * (STRIP_SAMPLES + VOTE_MARGIN)];
    uint8_t segment_sums[64 + SEGMENT_TILTS * SEGMENTS * (STRIP_SAMPLES + VOTE_MARGIN)];
    uint16_t lines[STRIP_SAMPLES];
    int16_t profiles[SEGMENTS][4][PROFILE_SAMPLES];
    int32_t places[STATIONS];
    struct { float place, height; } peaks[STATIONS];
};

/* Something that runs along a side, where t goes from -1 to 1 over the part that is in the frame.
 * It lies `middle + tilt * t + bow * t * t` pixels from the model's line. */
struct arc { double middle, tilt, bow; };

static inline double arc_at(const struct arc *arc, double t) {
    return arc->middle + (arc->tilt + arc->bow * t) * t;
}

/* One of the model's sides, and the strip that was last read across it. Rows of the strip follow
 * the frame's own rows or columns, whichever cross the side more squarely, so nothing needs to be
 * interpolated. "Along" and "across" are those two axes of the frame. */
struct side {
    const struct source *source;
    struct refine_workspace *memory;
    int across;  /* 0 for x, and 1 for y */
    int outward; /* 1 if the document ends as that coordinate grows, and otherwise -1 */
    double along_middle, along_half, across_middle, across_half; /* The model's line, by t */
    double corner_t[2];
    double unit; /* A hundredth of the document's diagonal, in pixels across */
    int step;    /* The pixels between a row's samples */
    int station_pixel[STATIONS];
    double t[STATIONS];
    double origin[STATIONS]; /* How far place 0 of each row is from the model's line */
};

/* What tells a document's edge from print, shadows and clutter. */
enum {
    CUE_CONSTANT, CUE_DISTANCE, CUE_FAR, CUE_TILT, CUE_OUTWARD, CUE_SUPPORT, CUE_WEAKEST_END, CUE_SCATTER,
    CUE_STRENGTH, CUE_RIVALRY, CUE_CONTRAST, CUE_LIGHTER_INSIDE, CUE_COLOUR, CUE_INSIDE_UNLIKE_PAPER,
    CUE_OUTSIDE_UNLIKE_PAPER, CUE_BUSY_INSIDE, CUE_BUSY_OUTSIDE, CUE_SHARPNESS, CUE_BOW, CUE_FLIPS,
    CUE_INSIDE_DARK, CUE_INSIDE_SLOPE, CUE_OUTSIDE_SLOPE, CUE_OUTERMOST,
    CUE_COUNT
};

static const double cue_weights[CUE_COUNT] = {1.19, 0.07, 0.93, -0.50, 0.64, 2.99, 0.92, 0.29, 2.89, 0.73, -2.49, 0.27, 0.14, -0.37, -0.86, -2.25, 0.47, -2.42, -1.01, -0.04, -0.23, -1.55, 0.26, 0.11};

struct edge {
    struct arc arc;
    struct { int32_t channel, sign; } looks[SEGMENTS]; /* Where and how each segment shows it */
    double support[SEGMENTS]; /* The share of each segment's stations that lie on the arc */
    double scatter;           /* Their mean squared distance from it, in samples */
    double cues[CUE_COUNT];
};

static inline int round_down(double value) { return (int)value - (value < (int)value); }

/* Grows from 0 toward 1, and is a half at `half`. */
static inline double saturated(double value, double half) { return value / (value + half); }

/* ---- Reading the frame ---- */

/* The workspace may hold anything, and results must not depend on that. */
static void clear_margins(struct refine_workspace *memory) {
    memory->samples_margin[62] = memory->samples_margin[63] = memory->samples_end[0] = 0;
    memory->gradients_end[0] = 0;
}

/* The plane that holds a channel, with the channel's offset in a pixel. */
static const struct plane *channel_plane(const struct source *source, int channel, int *offset) {
    const int number = least(channel, source->plane_count - 1);
    *offset = source->planes[number].channel_offsets[channel - number];
    if (source->planes[number].channels == 1) *offset = 0;
    return &source->planes[number];
}

/* Fills `count` samples of a row from the pixel `first` on. Beyond the frame the nearest sample is
 * repeated, so the frame's own border is never taken for an edge. */
static void read_row(const struct side *side, const struct plane *plane, int offset, int pixel,
                     int first, int count, uint8_t *row) {
    const int shift = plane->shift, step = side->step;
    const int size = side->across ? plane->height : plane->width;
    const size_t stride = side->across ? plane->row_stride : (size_t)plane->pixel_stride;
    const uint8_t *line = plane->data + offset +
                          (side->across ? (size_t)sample_column(plane, pixel) * plane->pixel_stride
                                        : (size_t)sample_row(plane, pixel) * plane->row_stride);
    /* A chroma sample stands for two of the row's, and is taken from between them. */
    if (shift) first = (first + (step + 1) / 2) >> 1, count /= 2;
    int start = 0, stop = count;
    if (first < 0) start = least(quotient(step - 1 - first, step), count);
    if (first + (count - 1) * step >= size) stop = quotient(greatest(size - first + step - 1, 0), step);
    for (int at = 0; at < start << shift; at++) row[at] = line[0];
    for (int at = stop << shift; at < count << shift; at++) row[at] = line[(size - 1) * stride];
    if (stop <= start) return;
    const struct frame_kernels *kernels = side->source->kernels;
    (shift ? kernels->read_chroma_profile : kernels->read_profile)(
        line + (first + start * step) * stride, row + (start << shift), (int32_t)stride, step,
        stop - start);
}

/* Reads the middle `count` samples of every row around an arc, and takes their gradients. */
static void read_strip(struct side *side, const struct arc *arc, int count, int needs_colour) {
    struct refine_workspace *memory = side->memory;
    const int is_rgb = !is_yuv(side->source->frame), skipped = STRIP_MIDDLE - count / 2;
    int firsts[STATIONS];
    for (int station = 0; station < STATIONS; station++) {
        const double t = side->t[station], line = side->across_middle + side->across_half * t;
        firsts[station] = round_down(line + arc_at(arc, t) - 0.5 * (count - 1) * side->step);
        side->origin[station] = firsts[station] + 0.5 - (skipped + 0.5) * side->step - line;
    }
    for (int channel = 0; channel < (is_rgb || needs_colour ? 3 : 1); channel++) {
        int offset;
        const struct plane *plane = channel_plane(side->source, channel, &offset);
        for (int station = 0; station < STATIONS; station++)
            read_row(side, plane, offset, side->station_pixel[station], firsts[station], count,
                     memory->samples[channel][station] + skipped);
    }
    if (is_rgb) side->source->kernels->separate_colour(memory->samples);
    side->source->kernels->differentiate(memory->samples, memory->gradients, needs_colour ? 3 : 1);
}

/* The luma of the document's paper: the mean of the lighter half of a grid of its pixels. */
static double paper_luma(const struct source *source, const float *corners) {
    enum { GRID = 6 };
    const struct plane *plane = &source->planes[0];
    int lumas[GRID * GRID], total = 0, light_total = 0, light_count = 0;
    for (int cell = 0; cell < GRID * GRID; cell++) {
        const double right = 0.1 + 0.16 * (cell % GRID), down = 0.1 + 0.16 * (cell / GRID);
        int point[2];
        for (int axis = 0; axis < 2; axis++) {
            const float *at = corners + axis;
            const double top = at[TOP_LEFT] + right * run_between(at, TOP_LEFT, TOP_RIGHT);
            const double bottom = at[BOTTOM_LEFT] + right * run_between(at, BOTTOM_LEFT, BOTTOM_RIGHT);
            point[axis] = greatest((int)(top + down * (bottom - top)), 0);
        }
        const uint8_t *pixel = plane->data + (size_t)sample_row(plane, point[1]) * plane->row_stride +
                               (size_t)sample_column(plane, point[0]) * plane->pixel_stride;
        const int *offsets = plane->channel_offsets;
        lumas[cell] = plane->channels == 1 ? pixel[0]
                      : (38 * pixel[offsets[0]] + 75 * pixel[1] + 15 * pixel[offsets[2]] + 64) >> 7;
        total += lumas[cell];
    }
    for (int cell = 0; cell < GRID * GRID; cell++) {
        const int is_light = lumas[cell] * GRID * GRID >= total;
        light_total += is_light * lumas[cell], light_count += is_light;
    }
    return (double)light_total / light_count;
}

/* Places the stations on the part of a side that is in the frame. Returns 0 if that is too short. */
static int place_side(struct side *side, const float *corners, int number, double diagonal) {
    const float *from = corners + 2 * number, *to = corners + (2 * number + 2) % 8;
    const int sizes[2] = {side->source->frame->width, side->source->frame->height};
    const double run[2] = {(double)to[0] - from[0], (double)to[1] - from[1]};
    const int across = side->across = magnitude(run[0]) > magnitude(run[1]), along = !across;
    double start = 0, stop = 1;
    for (int axis = 0; axis < 2; axis++) {
        /* The edge can be in the frame although the model's line is a little outside it. */
        const double slack = axis == across ? 0.01 * diagonal : 0;
        const double low = -slack - from[axis], high = sizes[axis] + slack - from[axis];
        if (run[axis] == 0 && (low > 0 || high < 0)) return 0;
        if (run[axis] == 0) continue;
        start = larger(start, smaller(low / run[axis], high / run[axis]));
        stop = smaller(stop, larger(low / run[axis], high / run[axis]));
    }
    if (stop - start < 0.3 || (stop - start) * magnitude(run[along]) < SHORTEST_SIDE) return 0;

    const double middle = (start + stop) / 2, half = (stop - start) / 2;
    side->along_middle = from[along] + middle * run[along], side->along_half = half * run[along];
    side->across_middle = from[across] + middle * run[across], side->across_half = half * run[across];
    side->corner_t[0] = -middle / half, side->corner_t[1] = (1 - middle) / half;
    const float *opposite = corners + (2 * number + 4) % 8;
    const double slope = run[across] / run[along];
    side->outward = opposite[across] < from[across] + slope * ((double)opposite[along] - from[along]) ? 1 : -1;
    side->unit = 0.01 * diagonal * length_of(1, slope);
    side->step = greatest((int)(100 * SEARCHED_SHARE * side->unit / STRIP_REACH + 0.7), 1);
    const double t_per_pixel = 1 / side->along_half;
    for (int station = 0; station < STATIONS; station++) {
        const double t = STATION_SPAN * (2 * station + 1 - STATIONS) / STATIONS;
        const int pixel = (int)(side->along_middle + side->along_half * t);
        side->station_pixel[station] = pixel;
        side->t[station] = (pixel + 0.5 - side->along_middle) * t_per_pixel;
    }
    return 1;
}

/* ---- Following an edge ---- */

/* Notes where the arc crosses each row of the strip, at most `reach` samples from its middle. */
static void mark_places(const struct side *side, const struct arc *arc, int reach) {
    const double per_pixel = 1.0 / side->step;
    for (int station = 0; station < STATIONS; station++) {
        const double place = (arc_at(arc, side->t[station]) - side->origin[station]) * per_pixel;
        side->memory->places[station] =
            least(greatest((int)(place + 0.5), STRIP_MIDDLE - reach), STRIP_MIDDLE + reach);
    }
}

static void trace(const struct side *side, const struct edge *edge, int reach) {
    struct refine_workspace *memory = side->memory;
    mark_places(side, &edge->arc, reach);
    side->source->kernels->trace_edge(memory->gradients, memory->places, edge->looks, memory->peaks);
}

/* One round of a robust fit to the traced peaks. A peak counts less the farther it is from the
 * arc, and not at all beyond `tolerance` samples, so fingers and print do not pull on it. The
 * edge's support and scatter are those of the arc before this round moves it. */
static void fit(const struct side *side, struct edge *edge, double tolerance, int may_bow) {
    const double step = side->step, per_square = 1 / (tolerance * step * tolerance * step);
    double w = 0, wt = 0, wt2 = 0, wt3 = 0, wt4 = 0, gap0 = 0, gap1 = 0, gap2 = 0, squares = 0;
    for (int segment = 0, station = 0; segment < SEGMENTS; segment++) {
        const double before = w;
        for (; station < (segment + 1) * SEGMENT_STATIONS; station++) {
            const double t = side->t[station], height = side->memory->peaks[station].height;
            const double gap = side->origin[station] + side->memory->peaks[station].place * step -
                               arc_at(&edge->arc, t);
            const double near = larger(1 - gap * gap * per_square, 0);
            const double weight = near * near * smaller(height * 0.25, 1);
            const double by_t = weight * t, by_t2 = by_t * t;
            w += weight, wt += by_t, wt2 += by_t2, wt3 += by_t2 * t, wt4 += by_t2 * (t * t);
            gap0 += weight * gap, gap1 += by_t * gap, gap2 += by_t2 * gap, squares += weight * gap * gap;
        }
        edge->support[segment] = (w - before) / SEGMENT_STATIONS;
    }
    edge->scatter = (squares / (step * step) + 0.5) / (w + 0.5);

    /* Solve the normal equations by elimination. The added terms keep a few points from moving
     * the arc far. */
    w += 0.01, wt2 += 0.01, wt4 += 0.02;
    const double mean_t = wt / w, mean_t2 = wt2 / w;
    const double tilt_tilt = wt2 - mean_t * wt, tilt_bow = wt3 - mean_t * wt2;
    const double tilt_gap = gap1 - mean_t * gap0, share = tilt_bow / tilt_tilt;
    const double bow = may_bow ? (gap2 - mean_t2 * gap0 - share * tilt_gap) /
                                     (wt4 - mean_t2 * wt2 - share * tilt_bow)
                               : 0;
    const double tilt = (tilt_gap - tilt_bow * bow) / tilt_tilt;
    edge->arc.middle += gap0 / w - mean_t * tilt - mean_t2 * bow;
    edge->arc.tilt += tilt, edge->arc.bow += bow;
}

static double support_of(const struct edge *edge) {
    double sum = 0;
    for (int segment = 0; segment < SEGMENTS; segment++) sum += edge->support[segment];
    return sum / SEGMENTS;
}

static void take_profiles(const struct side *side, const struct arc *arc) {
    struct refine_workspace *memory = side->memory;
    mark_places(side, arc, STRIP_REACH);
    side->source->kernels->sum_profiles(memory->samples, memory->gradients, memory->places, memory->profiles);
}

/* Chooses the channel in which each segment shows the edge. Luma is preferred, as it is sharper. */
static void choose_looks(const struct side *side, struct edge *edge) {
    take_profiles(side, &edge->arc);
    for (int segment = 0; segment < SEGMENTS; segment++) {
        int best = -1;
        for (int channel = 0; channel < 3; channel++) {
            const int16_t *at = side->memory->profiles[segment][channel] + PROFILE_SAMPLES / 2;
            const int rise = 2 * (at[0] - at[-1]) + at[1] - at[-2];
            const int size = greatest(rise, -rise) * (channel ? 2 : 3);
            if (size <= best) continue;
            best = size;
            edge->looks[segment].channel = channel, edge->looks[segment].sign = rise < 0 ? -1 : 1;
        }
    }
}

/* Field by field, since assigning the whole struct would call the C library's memcpy. */
static void copy_course(struct edge *to, const struct edge *from) {
    to->arc = from->arc, to->scatter = from->scatter;
    for (int segment = 0; segment < SEGMENTS; segment++)
        to->looks[segment] = from->looks[segment], to->support[segment] = from->support[segment];
}

/* Fits a line to the edge, or an arc if that passes through clearly more of its points. */
static void follow(const struct side *side, struct edge *edge) {
    choose_looks(side, edge);
    trace(side, edge, STRIP_REACH);
    struct edge curled;
    copy_course(&curled, edge);
    fit(side, edge, 2.5, 0);
    fit(side, edge, 1.5, 0);
    const int is_cut_off = side->corner_t[1] - side->corner_t[0] > 2.3;
    if (support_of(edge) > 0.85 || support_of(edge) < 0.25 || is_cut_off) return;
    for (int round = 0; round < 2; round++) {
        fit(side, &curled, 4, 1);
        choose_looks(side, &curled);
        trace(side, &curled, STRIP_REACH);
    }
    fit(side, &curled, 2.5, 1);
    fit(side, &curled, 1.5, 1);
    if (support_of(&curled) > support_of(edge) + 0.12 && magnitude(curled.arc.bow) > 0.3 * side->unit)
        copy_course(edge, &curled);
}

/* ---- Choosing among edges ---- */

/* The mean of a profile over three samples, from `distance` samples outward of the edge. A negative
 * distance is inward. */
static double band(const struct side *side, int segment, int channel, int distance) {
    const int16_t *profile = side->memory->profiles[segment][channel] + PROFILE_SAMPLES / 2;
    const int middle = distance * side->outward > 0 ? greatest(distance, -distance) : -1 - greatest(distance, -distance);
    return (profile[middle - 1] + profile[middle] + profile[middle + 1]) * (1.0 / (3 * SEGMENT_STATIONS));
}

static void measure_cues(const struct side *side, struct edge *edge, double paper) {
    double *cues = edge->cues;
    const double start = arc_at(&edge->arc, side->corner_t[0]) / side->unit;
    const double end = arc_at(&edge->arc, side->corner_t[1]) / side->unit;
    const double distance = length_of(start, end);
    cues[CUE_CONSTANT] = 1;
    cues[CUE_DISTANCE] = saturated(distance, 2);
    cues[CUE_FAR] = distance / 10;
    cues[CUE_TILT] = saturated(magnitude(end - start) * side->unit / magnitude(side->along_half), 0.1);
    cues[CUE_OUTWARD] = side->outward * (start + end) / (2 + magnitude(start + end));
    cues[CUE_SUPPORT] = support_of(edge);
    cues[CUE_WEAKEST_END] = smaller(edge->support[0], edge->support[SEGMENTS - 1]);
    cues[CUE_SCATTER] = square_root(edge->scatter);
    cues[CUE_BOW] = edge->arc.bow != 0;

    take_profiles(side, &edge->arc);
    double contrast = 0, lighter = 0, colour = 0, inner = 0, outer = 0, busy_in = 0, busy_out = 0, peak = 0, flips = 0, dark = 0, slope_in = 0, slope_out = 0;
    for (int segment = 0; segment < SEGMENTS; segment++) {
        const double inside = band(side, segment, 0, -3), outside = band(side, segment, 0, 3);
        contrast += magnitude(inside - outside), lighter += inside - outside;
        for (int channel = 1; channel < 3; channel++)
            colour += magnitude(band(side, segment, channel, -3) - band(side, segment, channel, 3));
        inner += magnitude(inside - paper), outer += magnitude(outside - paper);
        dark += larger(paper - inside, 0);
        slope_in += magnitude(band(side, segment, 0, -4) - band(side, segment, 0, -2));
        slope_out += band(side, segment, 0, 4) - band(side, segment, 0, 1);
        busy_in += band(side, segment, 3, -3), busy_out += band(side, segment, 3, 4);
        peak += side->memory->profiles[segment][3][PROFILE_SAMPLES / 2] / (double)SEGMENT_STATIONS;
        flips += segment && edge->looks[segment].channel == edge->looks[segment - 1].channel && edge->looks[segment].sign != edge->looks[segment - 1].sign;
    }
    cues[CUE_CONTRAST] = saturated(contrast, 20 * SEGMENTS);
    cues[CUE_LIGHTER_INSIDE] = lighter / (magnitude(lighter) + 8 * SEGMENTS);
    cues[CUE_COLOUR] = saturated(colour, 6 * SEGMENTS);
    cues[CUE_INSIDE_UNLIKE_PAPER] = saturated(inner, 25 * SEGMENTS);
    cues[CUE_OUTSIDE_UNLIKE_PAPER] = saturated(outer, 25 * SEGMENTS);
    cues[CUE_BUSY_INSIDE] = saturated(busy_in, peak / 3 + 1);
    cues[CUE_BUSY_OUTSIDE] = saturated(busy_out, peak / 3 + 1);
    cues[CUE_SHARPNESS] = saturated(peak, 3 * contrast + 1);
    cues[CUE_FLIPS] = flips / 3;
    cues[CUE_INSIDE_DARK] = saturated(dark, 40 * SEGMENTS);
    cues[CUE_INSIDE_SLOPE] = saturated(slope_in, 4 * SEGMENTS);
    cues[CUE_OUTSIDE_SLOPE] = slope_out / (magnitude(slope_out) + 8 * SEGMENTS);
}

/* Finds the strongest lines in the strip, with a pull toward the model's, and returns their number. */
static int find_edges(const struct side *side, struct edge *edges) {
    struct refine_workspace *memory = side->memory;
    const struct frame_kernels *kernels = side->source->kernels;
    const double units_per_sample = side->step / side->unit;
    kernels->vote(memory->gradients, memory->votes + 64);
    kernels->sum_segments(memory->votes + 64, memory->segment_sums + 64);
    kernels->search_lines(memory->segment_sums + 64, memory->lines, (int32_t)(60 * units_per_sample));

    int count = 0, places[MOST_EDGES + 1];
    double ranks[MOST_EDGES + 1];
    for (int place = STRIP_MIDDLE - STRIP_REACH; place <= STRIP_MIDDLE + STRIP_REACH; place++) {
        const uint16_t *line = memory->lines + place;
        if (line[0] <= line[-1] || line[0] < line[1] || line[0] >> TILT_BITS < STATIONS) continue;
        const double distance = magnitude(place - STRIP_MIDDLE) * units_per_sample;
        const double rank = (line[0] >> TILT_BITS) / (1 + 0.2 * distance);
        int at = count;
        for (; at > 0 && ranks[at - 1] < rank; at--) ranks[at] = ranks[at - 1], places[at] = places[at - 1];
        ranks[at] = rank, places[at] = place, count = least(count + 1, MOST_EDGES);
    }
    while (count && ranks[count - 1] < 0.3 * ranks[0]) count--;
    for (int number = 0; number < count; number++) {
        const int line = memory->lines[places[number]];
        const int tilt = (line & ((1 << TILT_BITS) - 1)) - STEEPEST_TILT;
        const struct arc arc = {(double)(places[number] - STRIP_MIDDLE) * side->step, tilt * side->step / STATION_SPAN, 0};
        edges[number].arc = arc;
        edges[number].cues[CUE_STRENGTH] = saturated(line >> TILT_BITS, 200);
        edges[number].cues[CUE_RIVALRY] = ranks[number] / ranks[0];
    }
    return count;
}

static double arcs_apart(const struct arc *first, const struct arc *second) {
    return magnitude(first->middle + first->bow - second->middle - second->bow) + magnitude(first->tilt - second->tilt);
}

/* Returns the probability that `chosen` is the document's edge. The scores are log odds against
 * the model's own side, and edges that nearly coincide support each other. */
static double choose_edge(const struct side *side, double paper, struct edge *chosen) {
    struct edge edges[MOST_EDGES];
    double odds[MOST_EDGES], top = 0;
    const int count = find_edges(side, edges);
    int best = 0;
    for (int number = 0; number < count; number++) {
        follow(side, &edges[number]);
        measure_cues(side, &edges[number], paper);
    }
    for (int number = 0; number < count; number++) {
        double beyond = 0;
        for (int other = 0; other < count; other++)
            if ((edges[other].arc.middle - edges[number].arc.middle) * side->outward > 1.5 * side->step)
                beyond = larger(beyond, support_of(&edges[other]) * (1 + edges[other].cues[CUE_LIGHTER_INSIDE]) / 2);
        edges[number].cues[CUE_OUTERMOST] = beyond;
        odds[number] = 0;
        for (int cue = 0; cue < CUE_COUNT; cue++) odds[number] += cue_weights[cue] * edges[number].cues[cue];
        top = larger(top, odds[number]);
        if (odds[number] > odds[best]) best = number;
    }
    if (!count) return 0;
    double total = exponential(-top), agreeing = 0;
    for (int number = 0; number < count; number++) {
        const double share = exponential(odds[number] - top);
        total += share;
        if (arcs_apart(&edges[number].arc, &edges[best].arc) < 0.7 * side->unit) agreeing += share;
    }
    copy_course(chosen, &edges[best]);
    return agreeing / total;
}

/* Fits the edge again to samples that are closer together. */
static void sharpen(struct side *side, struct edge *edge) {
    int needs_colour = 0, reach = STRIP_REACH;
    for (int segment = 0; segment < SEGMENTS; segment++) needs_colour |= edge->looks[segment].channel;
    if (side->step > 1) {
        side->step = greatest((side->step + 1) / 3, 1), reach = 1;
        read_strip(side, &edge->arc, FINE_SAMPLES, needs_colour);
    }
    trace(side, edge, reach);
    fit(side, edge, 3, edge->arc.bow != 0);
    fit(side, edge, 2, edge->arc.bow != 0);
}

/* Moves the two `ends` of a side onto its edge, and returns the certainty, or 0 if they stay. */
static double refine_side(struct side *side, double paper, double ends[2][2]) {
    static const struct arc model = {0, 0, 0};
    struct edge edge;
    read_strip(side, &model, STRIP_SAMPLES, 1);
    const double certainty = choose_edge(side, paper, &edge);
    if (certainty < LEAST_CERTAINTY) return 0;
    sharpen(side, &edge);
    for (int end = 0; end < 2; end++) ends[end][side->across] += arc_at(&edge.arc, side->corner_t[end]);
    return certainty;
}

static void intersect(double first[2][2], double second[2][2], float *point) {
    const double run = first[1][0] - first[0][0], rise = first[1][1] - first[0][1];
    const double other_run = second[1][0] - second[0][0], other_rise = second[1][1] - second[0][1];
    const double share = ((second[0][0] - first[0][0]) * other_rise - (second[0][1] - first[0][1]) * other_run) /
                         (run * other_rise - rise * other_run);
    point[0] = (float)(first[0][0] + share * run), point[1] = (float)(first[0][1] + share * rise);
}

/* Whether these could be the corners of a document that is large enough to refine. */
static int is_refinable(const ldrnet_frame *frame, const float *corners) {
    const int longest = greatest(frame->width, frame->height);
    for (int number = 0; number < 8; number++)
        if (magnitude(corners[number]) > 4 * longest) return 0;
    return least(frame->width, frame->height) >= SMALLEST_FRAME && corners_are_convex(corners);
}

int ldrnet_refine(const ldrnet_frame *frame, float *corners, float *certainty, void *workspace) {
    struct source source;
    const int status = corners ? open_source(&source, frame, workspace) : LDRNET_BAD_ARGUMENT;
    if (status) return status;
    for (int number = 0; certainty && number < 4; number++) certainty[number] = 0;
    if (!is_refinable(frame, corners)) return LDRNET_OK;

    const double diagonal = (length_between(corners, TOP_LEFT, BOTTOM_RIGHT) + length_between(corners, BOTTOM_LEFT, TOP_RIGHT)) / 2;
    const double paper = paper_luma(&source, corners);
    double lines[4][2][2], certainties[4];
    struct side side;
    side.source = &source, side.memory = (struct refine_workspace *)workspace;
    clear_margins(side.memory);
    for (int number = 0; number < 4; number++) {
        for (int at = 0; at < 4; at++) lines[number][at / 2][at % 2] = corners[(2 * number + at) % 8];
        certainties[number] = place_side(&side, corners, number, diagonal) ? refine_side(&side, paper, lines[number]) : 0;
    }

    float refined[8];
    for (int number = 0; number < 4; number++) {
        const int before = (number + 3) % 4;
        float *corner = refined + 2 * number;
        corner[0] = corners[2 * number], corner[1] = corners[2 * number + 1];
        if (certainties[before] + certainties[number] > 0) intersect(lines[before], lines[number], corner);
        /* Sides that are nearly parallel can meet anywhere. */
        const double moved = length_of((double)corner[0] - corners[2 * number], (double)corner[1] - corners[2 * number + 1]);
        if (!(moved < 4 * SEARCHED_SHARE * diagonal)) return LDRNET_OK;
    }
    const double turning = bend_at(corners, 0, 2, 4) * bend_at(refined, 0, 2, 4);
    if (!corners_are_convex(refined) || turning <= 0) return LDRNET_OK;
    for (int number = 0; number < 8; number++) corners[number] = refined[number];
    for (int number = 0; certainty && number < 4; number++) certainty[number] = (float)certainties[number];
    return LDRNET_OK;
}
