/* Moves each side of a quadrilateral onto the edge that the frame shows. For each side:
 *
 *   1. Read a sparse strip of the frame across it.
 *   2. Find the few strongest lines in the strip, and an arc if the paper curls.
 *   3. Fit each to the points of its own edge.
 *   4. Score each edge for how much it looks like a document's, against keeping the model's side.
 *      The small network of edge_weights.h does this. After a change to these four steps, fit it
 *      again with calibration/edges.py.
 *   5. Fit the winner again, to samples that lie closer together.
 *
 * ldrdeploy/codegen/frames/refining.py has the pixel loops, and describes the strip. */

enum {
    SEGMENT_STATIONS = STATIONS / SEGMENTS,
    STRIP_MIDDLE = STRIP_SAMPLES / 2,
    STRIP_REACH = STRIP_MIDDLE - 6, /* An edge needs six samples on either hand to be judged. */
    ARC_REACH = 24,
    DEEPEST_BOW = 15, /* In samples, like the reaches. A multiple of BOW_STEP. */
    BOW_STEP = 3,
    FINE_SAMPLES = 20,
    SHORTEST_SIDE = 32, /* In pixels. Frames and sides that are smaller are left alone. */
    SMALLEST_FRAME = 96
};

#define SEARCHED_SHARE 0.05 /* How far to look on either hand, as a share of the diagonal */
#define STATION_SPAN 0.92   /* The share of a side that is read, which leaves out rounded corners */
#define FARTHEST_MOVE 0.2   /* Of a corner, as a share of the diagonal */
#define LEAST_CERTAINTY 0.65 /* Below this, the model's side is kept. */

/* Something that runs along a side, where t goes from -1 to 1 over the part that is in the frame.
 * It lies `middle + tilt * t + bow * t * t` pixels from the model's line. */
struct arc {
    double middle, tilt, bow;
};

static inline double arc_at(const struct arc *arc, double t) {
    return arc->middle + (arc->tilt + arc->bow * t) * t;
}

struct line {
    double ends[2][2];
};

struct edge {
    struct arc arc;
    struct {
        int32_t channel, sign;
    } looks[SEGMENTS];        /* Where and how each segment shows it */
    double support[SEGMENTS]; /* The share of each segment's stations that lie on the arc */
    double scatter;           /* Their mean squared distance from it, in samples */
    double inside[SEGMENTS], outside[SEGMENTS]; /* The luma on either hand */
    struct line chord;                          /* Its ends at the model's corners, in the frame */
    float cues[CUE_COUNT];
};

/* One of the model's sides, and the strip that was last read across it. Rows of the strip follow
 * the frame's own rows or columns, whichever cross the side more squarely, so nothing needs to be
 * interpolated. "Along" and "across" are those two axes of the frame. */
struct side {
    const struct source *source;
    struct strip *strip;
    struct line line;
    int across;  /* 0 for x, and 1 for y */
    int outward; /* 1 if the document ends as that coordinate grows, and otherwise -1 */
    double along_middle, along_half, across_middle, across_half; /* The model's line, by t */
    double corner_t[2];
    double unit;  /* A hundredth of the document's diagonal, in pixels across */
    double depth; /* The pixels across from here to the opposite side */
    int step;     /* The pixels between a row's samples */
    int station_pixel[STATIONS];
    double t[STATIONS];
    double origin[STATIONS]; /* How far place 0 of each row is from the model's line */
    struct edge edges[MOST_EDGES];
    int edge_count;
    const struct edge *likeliest; /* The best of them at first sight, or NULL */
};

/* What the kernels work on. The margins are for vectors that reach beyond the first or last row. */
struct strip {
    ALIGNED uint8_t samples_margin[64];
    uint8_t samples[3][STATIONS][STRIP_SAMPLES], samples_end[64];
    int16_t gradients[3][STATIONS][STRIP_SAMPLES], gradients_end[32];
    int8_t votes[64 + 3 * STATIONS * (STRIP_SAMPLES + VOTE_MARGIN)];
    uint8_t segment_sums[64 + SEGMENT_TILTS * SEGMENTS * (STRIP_SAMPLES + VOTE_MARGIN)];
    uint16_t lines[STRIP_SAMPLES];
    int16_t profiles[SEGMENTS][4][PROFILE_SAMPLES];
    int32_t places[STATIONS];
    struct {
        float place, height;
    } peaks[STATIONS];
};

/* An edge as calibration/edges.py reads it, to fit the weights. */
struct edge_record {
    float is_found, chord[4], cues[CUE_COUNT];
};

struct refine_workspace {
    struct edge_record records[4][MOST_EDGES];
    struct strip strip;
    struct side sides[4];
};

static inline int round_down(double value) { return (int)value - (value < (int)value); }

/* Goes from -1 to 1 as the value grows, and is a half at `half`. */
static inline float saturated(double value, double half) {
    return (float)(value / (magnitude(value) + half));
}

/* ---- Reading the frame ---- */

/* The workspace may hold anything, and results must not depend on that. */
static void clear_margins(struct strip *strip) {
    strip->samples_margin[62] = strip->samples_margin[63] = strip->samples_end[0] = 0;
    strip->gradients_end[0] = 0;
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
    if (first + (count - 1) * step >= size)
        stop = quotient(greatest(size - first + step - 1, 0), step);
    for (int at = 0; at < start << shift; at++) row[at] = line[0];
    for (int at = stop << shift; at < count << shift; at++) row[at] = line[(size - 1) * stride];
    if (stop <= start) return;
    const struct frame_kernels *kernels = side->source->kernels;
    (shift ? kernels->read_chroma_profile
           : kernels->read_profile)(line + (first + start * step) * stride, row + (start << shift),
                                    (int32_t)stride, step, stop - start);
}

/* Reads the middle `count` samples of every row around an arc, and takes their gradients. */
static void read_strip(struct side *side, const struct arc *arc, int count, int needs_colour) {
    struct strip *strip = side->strip;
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
                     strip->samples[channel][station] + skipped);
    }
    if (is_rgb) side->source->kernels->separate_colour(strip->samples);
    side->source->kernels->differentiate(strip->samples, strip->gradients, needs_colour ? 3 : 1);
}

/* The luma of the pixel at a point, or of the nearest one in the frame. */
static inline int luma_at(const struct plane *plane, double x, double y) {
    const uint8_t *pixel =
        plane->data + (size_t)(int)larger(smaller(y, plane->height - 1), 0) * plane->row_stride +
        (size_t)(int)larger(smaller(x, plane->width - 1), 0) * plane->pixel_stride;
    if (plane->channels == 1) return pixel[0];
    const int *offsets = plane->channel_offsets;
    return (38 * pixel[offsets[0]] + 75 * pixel[1] + 15 * pixel[offsets[2]] + 64) >> 7;
}

/* The luma of the document's paper: the mean of the lighter half of a grid of its pixels. */
static double paper_luma(const struct source *source, const float *corners) {
    enum { GRID = 6 };
    int lumas[GRID * GRID], total = 0, light_total = 0, light_count = 0;
    for (int cell = 0; cell < GRID * GRID; cell++) {
        const double right = 0.1 + 0.16 * (cell % GRID), down = 0.1 + 0.16 * (cell / GRID);
        double point[2];
        for (int axis = 0; axis < 2; axis++) {
            const float *at = corners + axis;
            const double top = at[TOP_LEFT] + right * run_between(at, TOP_LEFT, TOP_RIGHT);
            const double bottom =
                at[BOTTOM_LEFT] + right * run_between(at, BOTTOM_LEFT, BOTTOM_RIGHT);
            point[axis] = top + down * (bottom - top);
        }
        total += lumas[cell] = luma_at(source->planes, point[0], point[1]);
    }
    for (int cell = 0; cell < GRID * GRID; cell++) {
        const int is_light = lumas[cell] * GRID * GRID >= total;
        light_total += is_light * lumas[cell], light_count += is_light;
    }
    return (double)light_total / light_count;
}

/* Places the stations on the part of a side that is in the frame. Returns 0 if that is too short.
 */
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
    side->across_middle = from[across] + middle * run[across],
    side->across_half = half * run[across];
    side->corner_t[0] = -middle / half, side->corner_t[1] = (1 - middle) / half;
    const float *opposite = corners + (2 * number + 4) % 8, *last = corners + (2 * number + 6) % 8;
    const double slope = run[across] / run[along];
    side->outward =
        opposite[across] < from[across] + slope * ((double)opposite[along] - from[along]) ? 1 : -1;
    side->depth = magnitude(slope * ((opposite[along] + last[along]) / 2.0 - from[along]) +
                            from[across] - (opposite[across] + last[across]) / 2.0);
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
        side->strip->places[station] =
            least(greatest((int)(place + 0.5), STRIP_MIDDLE - reach), STRIP_MIDDLE + reach);
    }
}

static void trace(const struct side *side, const struct edge *edge, int reach) {
    struct strip *strip = side->strip;
    mark_places(side, &edge->arc, reach);
    side->source->kernels->trace_edge(strip->gradients, strip->places, edge->looks, strip->peaks);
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
            const double t = side->t[station], height = side->strip->peaks[station].height;
            const double gap = side->origin[station] + side->strip->peaks[station].place * step -
                               arc_at(&edge->arc, t);
            const double near = larger(1 - gap * gap * per_square, 0);
            const double weight = near * near * smaller(height * 0.25, 1);
            const double by_t = weight * t, by_t2 = by_t * t;
            w += weight, wt += by_t, wt2 += by_t2, wt3 += by_t2 * t, wt4 += by_t2 * (t * t);
            gap0 += weight * gap, gap1 += by_t * gap, gap2 += by_t2 * gap,
                squares += weight * gap * gap;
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

static inline double mean_of(const double *segments) {
    return (segments[0] + segments[1] + segments[2] + segments[3]) / SEGMENTS;
}

static void take_profiles(const struct side *side, const struct arc *arc) {
    struct strip *strip = side->strip;
    mark_places(side, arc, STRIP_REACH);
    side->source->kernels->sum_profiles(strip->samples, strip->gradients, strip->places,
                                        strip->profiles);
}

/* Chooses the channel in which each segment shows the edge. Luma is preferred, as it is sharper. */
static void choose_looks(const struct side *side, struct edge *edge) {
    take_profiles(side, &edge->arc);
    for (int segment = 0; segment < SEGMENTS; segment++) {
        int best = -1;
        for (int channel = 0; channel < 3; channel++) {
            const int16_t *at = side->strip->profiles[segment][channel] + PROFILE_SAMPLES / 2;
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

/* Fits the edge to the points near it. It stays a line, or an arc, as it is. */
static void follow(const struct side *side, struct edge *edge) {
    const int is_curled = edge->arc.bow != 0;
    choose_looks(side, edge);
    trace(side, edge, STRIP_REACH);
    if (is_curled) {
        fit(side, edge, 4, 1);
        trace(side, edge, STRIP_REACH);
    }
    fit(side, edge, 2.5, is_curled);
    fit(side, edge, 1.5, is_curled);
}

/* ---- Choosing among edges ---- */

/* The mean of a profile's three samples around the one that is `distance` outward of the edge.
 * Sample 0 is the first outside, and -1 the first inside. */
static inline double band(const struct side *side, int segment, int channel, int distance) {
    const int16_t *middle = side->strip->profiles[segment][channel] + PROFILE_SAMPLES / 2 +
                            (side->outward > 0 ? distance : -1 - distance);
    return (middle[-1] + middle[0] + middle[1]) * (1.0 / (3 * SEGMENT_STATIONS));
}

static void place_chord(const struct side *side, struct edge *edge) {
    for (int end = 0; end < 2; end++) {
        const double *from = side->line.ends[end];
        edge->chord.ends[end][!side->across] = from[!side->across];
        edge->chord.ends[end][side->across] =
            from[side->across] + arc_at(&edge->arc, side->corner_t[end]);
    }
}

static void measure_course(const struct side *side, struct edge *edge) {
    const double start = arc_at(&edge->arc, side->corner_t[0]),
                 end = arc_at(&edge->arc, side->corner_t[1]);
    const double distance = length_of(start, end);
    float *cues = edge->cues;
    cues[CUE_CONSTANT] = 1;
    cues[CUE_NEAR_DISTANCE] = saturated(distance, side->unit);
    cues[CUE_DISTANCE] = saturated(distance, 6 * side->unit);
    cues[CUE_SHARE_OF_WIDTH] = saturated(distance, 0.05 * side->depth + 1);
    cues[CUE_TILT] = saturated(magnitude(end - start), 0.1 * magnitude(side->along_half));
    cues[CUE_OUTWARD] = saturated(side->outward * (start + end), 3 * side->unit);
    cues[CUE_SUPPORT] = (float)mean_of(edge->support);
    cues[CUE_WEAKEST_END] = (float)smaller(edge->support[0], edge->support[SEGMENTS - 1]);
    cues[CUE_SCATTER] = (float)square_root(edge->scatter);
    cues[CUE_CURLED] = edge->arc.bow != 0;
}

static void measure_surroundings(const struct side *side, struct edge *edge, double paper) {
    enum { LUMA, GRADIENT = 3, INSIDE = -4, OUTSIDE = 3 };
    double contrast = 0, colour = 0, peak = 0, inside_unlike = 0, outside_unlike = 0;
    double busy_inside = 0, busy_outside = 0, shading = 0, shadow = 0;
    take_profiles(side, &edge->arc);
    for (int at = 0; at < SEGMENTS; at++) {
        edge->inside[at] = band(side, at, LUMA, INSIDE),
        edge->outside[at] = band(side, at, LUMA, OUTSIDE);
        contrast += magnitude(edge->inside[at] - edge->outside[at]);
        for (int channel = 1; channel < 3; channel++)
            colour += magnitude(band(side, at, channel, INSIDE) - band(side, at, channel, OUTSIDE));
        peak += (double)side->strip->profiles[at][GRADIENT][PROFILE_SAMPLES / 2] / SEGMENT_STATIONS;
        inside_unlike += magnitude(edge->inside[at] - paper);
        outside_unlike += magnitude(edge->outside[at] - paper);
        busy_inside += band(side, at, GRADIENT, INSIDE),
            busy_outside += band(side, at, GRADIENT, OUTSIDE + 1);
        shading += magnitude(band(side, at, LUMA, INSIDE - 1) - band(side, at, LUMA, INSIDE + 1));
        shadow += band(side, at, LUMA, OUTSIDE + 1) - band(side, at, LUMA, OUTSIDE - 2);
    }
    float *cues = edge->cues;
    cues[CUE_CONTRAST] = saturated(contrast, 20 * SEGMENTS);
    cues[CUE_LIGHTER_INSIDE] = saturated(mean_of(edge->inside) - mean_of(edge->outside), 8);
    cues[CUE_COLOUR] = saturated(colour, 6 * SEGMENTS);
    cues[CUE_SHARPNESS] = saturated(peak, 3 * contrast + 1);
    cues[CUE_INSIDE_UNLIKE_PAPER] = saturated(inside_unlike, 25 * SEGMENTS);
    cues[CUE_OUTSIDE_UNLIKE_PAPER] = saturated(outside_unlike, 25 * SEGMENTS);
    cues[CUE_BUSY_INSIDE] = saturated(busy_inside, peak / 3 + 1);
    cues[CUE_BUSY_OUTSIDE] = saturated(busy_outside, peak / 3 + 1);
    cues[CUE_SHADED_INSIDE] = saturated(shading, 4 * SEGMENTS);
    cues[CUE_SHADOW_OUTSIDE] = saturated(shadow, 8 * SEGMENTS);
}

/* How plausible an edge is before the other sides are known, from 0 to 1. */
static double first_impression(const struct edge *edge) {
    const float *cues = edge->cues;
    return (double)cues[CUE_SUPPORT] * cues[CUE_RANK] * (1.0 - cues[CUE_BUSY_INSIDE]);
}

static void measure_rivals(const struct side *side, struct edge *edge) {
    double outside = 0, inside = 0;
    for (const struct edge *rival = side->edges; rival < side->edges + side->edge_count; rival++) {
        const double beyond = (rival->arc.middle - edge->arc.middle) * side->outward / side->step;
        if (beyond > 2.5) outside = larger(outside, first_impression(rival));
        if (beyond < -2.5) inside = larger(inside, first_impression(rival));
    }
    edge->cues[CUE_RIVAL_OUTSIDE] = (float)outside, edge->cues[CUE_RIVAL_INSIDE] = (float)inside;
}

/* Where two lines meet, as a share of the way from the first one's start to its end. */
static double meeting(const struct line *first, const struct line *second) {
    const double (*own)[2] = first->ends, (*other)[2] = second->ends;
    const double run = other[1][0] - other[0][0], rise = other[1][1] - other[0][1];
    return ((other[0][0] - own[0][0]) * rise - (other[0][1] - own[0][1]) * run) /
           ((own[1][0] - own[0][0]) * rise - (own[1][1] - own[0][1]) * run);
}

static inline double coordinate_on(const struct line *line, double share, int axis) {
    return line->ends[0][axis] + share * (line->ends[1][axis] - line->ends[0][axis]);
}

/* How much of its contrast a side's likeliest edge has near its `end`, from 0 to 1. It is taken at
 * three points, `spacing` units apart, outward from the place `share` of the way along it. */
static double contrast_left(const struct side *side, int end, double share, double spacing) {
    const struct edge *edge = side->likeliest;
    const int along = !side->across, segment = end ? SEGMENTS - 1 : 0;
    const double length = magnitude(side->line.ends[1][along] - side->line.ends[0][along]);
    const double stride = (end ? spacing : -spacing) * side->unit / length;
    const double reach = side->outward * 2.5 * side->step;
    const double x_reach = side->across ? 0 : reach, y_reach = reach - x_reach;
    int contrast = 0;
    for (int point = 1; point <= 3; point++) {
        const double x = coordinate_on(&edge->chord, share + point * stride, 0);
        const double y = coordinate_on(&edge->chord, share + point * stride, 1);
        contrast += luma_at(side->source->planes, x - x_reach, y - y_reach) -
                    luma_at(side->source->planes, x + x_reach, y + y_reach);
    }
    const double usual = edge->inside[segment] - edge->outside[segment];
    return larger(smaller(contrast / 3.0 * usual / (usual * usual + 9), 1), 0);
}

/* The neighbouring sides run up to a document's edge and stop there. They run on past a printed
 * line, and stop short of a shadow or a desk's edge. And a margin looks alike all the way round. */
static void measure_context(const struct side *sides, int number, struct edge *edge) {
    double arrive = 0, go_on = 0, distance = 0, support = 0, inside = 255, outside = 255;
    for (int turn = 1; turn < 4; turn++) {
        const struct side *other = &sides[(number + turn) % 4];
        if (!other->likeliest) {
            distance += 0.5;
            continue;
        }
        distance += other->likeliest->cues[CUE_DISTANCE],
            support += first_impression(other->likeliest);
        if (turn == 2) continue;
        const int end = turn == 3, own = end ? 0 : SEGMENTS - 1, theirs = SEGMENTS - 1 - own;
        const double share = meeting(&other->likeliest->chord, &edge->chord);
        arrive += contrast_left(other, end, share, -1.2),
            go_on += contrast_left(other, end, share, 0.7);
        inside = smaller(inside, magnitude(edge->inside[own] - other->likeliest->inside[theirs]));
        outside =
            smaller(outside, magnitude(edge->outside[own] - other->likeliest->outside[theirs]));
    }
    float *cues = edge->cues;
    cues[CUE_NEIGHBOURS_ARRIVE] = (float)(arrive / 2),
    cues[CUE_NEIGHBOURS_GO_ON] = (float)(go_on / 2);
    cues[CUE_OTHERS_DISTANCE] = (float)(distance / 2),
    cues[CUE_OTHERS_SUPPORT] = (float)(support / 2);
    cues[CUE_INSIDE_UNLIKE_OTHERS] = saturated(inside, 10),
    cues[CUE_OUTSIDE_UNLIKE_OTHERS] = saturated(outside, 10);
}

static inline int strength_of(int line) { return line >> TILT_BITS; }

/* A line's strength, less a share for lying far from the model's. */
static inline double rank_of(const struct side *side, int line, int place) {
    return strength_of(line) * side->unit /
           (side->unit + 0.15 * side->step * magnitude(place - STRIP_MIDDLE));
}

static inline int32_t tilt_falloff(const struct side *side) {
    return (int32_t)(60 * side->step / side->unit);
}

/* Makes an edge of a result of the search. Its `place` is the mean of its segments' places. */
static void start_edge(const struct side *side, struct edge *edge, int line, int place, int bow) {
    const int tilt = (line & ((1 << TILT_BITS) - 1)) - STEEPEST_TILT;
    edge->arc.middle = (place - STRIP_MIDDLE - bow * 5.0 / 16) * side->step;
    edge->arc.tilt = tilt * side->step / STATION_SPAN;
    edge->arc.bow = bow * side->step / (STATION_SPAN * STATION_SPAN);
    edge->cues[CUE_STRENGTH] = saturated(strength_of(line), 200);
    follow(side, edge);
}

/* Makes edges of the best lines in the strip, and returns the rank of the first. */
static double find_lines(struct side *side) {
    struct strip *strip = side->strip;
    const struct frame_kernels *kernels = side->source->kernels;
    kernels->vote(strip->gradients, strip->votes + 64);
    kernels->sum_segments(strip->votes + 64, strip->segment_sums + 64);
    kernels->search_lines(strip->segment_sums + 64, strip->lines, tilt_falloff(side));

    int count = 0, places[MOST_EDGES + 1];
    double ranks[MOST_EDGES + 1];
    for (int place = STRIP_MIDDLE - STRIP_REACH; place <= STRIP_MIDDLE + STRIP_REACH; place++) {
        const uint16_t *line = strip->lines + place;
        if (*line <= line[-1] || *line < line[1] || strength_of(*line) < STATIONS) continue;
        const double rank = rank_of(side, *line, place);
        int at = count;
        for (; at > 0 && ranks[at - 1] < rank; at--)
            ranks[at] = ranks[at - 1], places[at] = places[at - 1];
        ranks[at] = rank, places[at] = place, count = least(count + 1, MOST_EDGES);
    }
    for (int at = 0; at < count && ranks[at] >= 0.3 * ranks[0]; at++) {
        side->edges[side->edge_count++].cues[CUE_RANK] = (float)(ranks[at] / ranks[0]);
        start_edge(side, &side->edges[at], strip->lines[places[at]], places[at], 0);
    }
    return count ? ranks[0] : 0;
}

/* Looks for an arc that passes through clearly more points than the best line, as the side of a
 * curled receipt does. It takes that line's place. */
static void find_arc(struct side *side, double line_rank) {
    struct strip *strip = side->strip;
    const double line_support = mean_of(side->edges[0].support);
    const int is_cut_off = side->corner_t[1] - side->corner_t[0] > 2.3;
    if (line_support > 0.85 || is_cut_off) return;
    int best_line = 0, best_place = 0, best_bow = 0;
    double best_rank = line_rank;
    for (int bow = -DEEPEST_BOW; bow <= DEEPEST_BOW; bow += BOW_STEP) {
        if (!bow) continue;
        side->source->kernels->search_arcs(strip->segment_sums + 64, strip->lines,
                                           tilt_falloff(side), bow);
        /* The place rides in the low bits, to find the strongest without a branch. */
        int strongest = 0;
        for (int place = STRIP_MIDDLE - ARC_REACH; place < STRIP_MIDDLE + ARC_REACH; place++)
            strongest = greatest(strongest, strip->lines[place] * STRIP_SAMPLES + place);
        const int line = strongest / STRIP_SAMPLES, place = strongest % STRIP_SAMPLES;
        const double rank = rank_of(side, line, place);
        if (rank > best_rank)
            best_rank = rank, best_line = line, best_place = place, best_bow = bow;
    }
    if (!best_bow) return;
    struct edge curled;
    start_edge(side, &curled, best_line, best_place, best_bow);
    if (mean_of(curled.support) > line_support + 0.12) copy_course(&side->edges[0], &curled);
}

static double arcs_apart(const struct arc *first, const struct arc *second) {
    return magnitude(first->middle + first->bow - second->middle - second->bow) +
           magnitude(first->tilt - second->tilt);
}

/* Reads a side's strip, and measures the edges in it. */
static void survey(struct side *side, double paper) {
    static const struct arc model = {0, 0, 0};
    read_strip(side, &model, STRIP_SAMPLES, 1);
    const double line_rank = find_lines(side);
    if (side->edge_count) find_arc(side, line_rank);
    for (struct edge *edge = side->edges; edge < side->edges + side->edge_count; edge++) {
        place_chord(side, edge);
        measure_course(side, edge);
        measure_surroundings(side, edge, paper);
        if (!side->likeliest || first_impression(edge) > first_impression(side->likeliest))
            side->likeliest = edge;
    }
}

/* The log odds that an edge is the document's, against the model's side being the better one. */
static double edge_score(const struct edge *edge) {
    float sums[HIDDEN_UNITS];
    for (int unit = 0; unit < HIDDEN_UNITS; unit++) sums[unit] = 0;
    for (int cue = 0; cue < CUE_COUNT; cue++)
        for (int unit = 0; unit < HIDDEN_UNITS; unit++)
            sums[unit] += cue_weights[cue][unit] * edge->cues[cue];
    double score = 0;
    for (int unit = 0; unit < HIDDEN_UNITS; unit++)
        score += unit_weights[unit] * larger(sums[unit], 0);
    return score;
}

/* Returns the probability that the edge `*chosen` is right. Edges that nearly coincide add up. */
static double choose_edge(struct side *sides, int number, int *chosen) {
    struct side *side = &sides[number];
    double scores[MOST_EDGES], top = 0;
    *chosen = 0;
    for (int at = 0; at < side->edge_count; at++) {
        measure_rivals(side, &side->edges[at]);
        measure_context(sides, number, &side->edges[at]);
        scores[at] = edge_score(&side->edges[at]), top = larger(top, scores[at]);
        if (scores[at] > scores[*chosen]) *chosen = at;
    }
    double total = exponential(-top), agreeing = 0;
    for (int at = 0; at < side->edge_count; at++) {
        const double odds = exponential(scores[at] - top);
        total += odds;
        if (arcs_apart(&side->edges[at].arc, &side->edges[*chosen].arc) < 0.7 * side->unit)
            agreeing += odds;
    }
    return agreeing / total;
}

static void record_edges(const struct side *side, struct edge_record *records) {
    for (int at = 0; at < MOST_EDGES; at++) records[at].is_found = at < side->edge_count;
    for (int at = 0; at < side->edge_count; at++) {
        const struct edge *edge = &side->edges[at];
        for (int end = 0; end < 4; end++)
            records[at].chord[end] = (float)edge->chord.ends[end / 2][end % 2];
        for (int cue = 0; cue < CUE_COUNT; cue++) records[at].cues[cue] = edge->cues[cue];
    }
}

/* ---- The whole document ---- */

/* Fits the edge again, to samples that are closer together. */
static void sharpen(struct side *side, struct edge *edge) {
    int needs_colour = 0;
    for (int segment = 0; segment < SEGMENTS; segment++)
        needs_colour |= edge->looks[segment].channel;
    side->step = greatest((side->step + 1) / 3, 1);
    read_strip(side, &edge->arc, FINE_SAMPLES, needs_colour);
    trace(side, edge, 1);
    fit(side, edge, 3, edge->arc.bow != 0);
    if (edge->arc.bow == 0) {
        /* Paper seldom lies quite flat. Allow a slight bow if it stands out from the scatter. */
        struct edge curled;
        copy_course(&curled, edge);
        fit(side, &curled, 3, 1);
        if (magnitude(curled.arc.bow) * mean_of(curled.support) >
            2 * side->step * square_root(curled.scatter))
            copy_course(edge, &curled);
    }
    fit(side, edge, 2, edge->arc.bow != 0);
    place_chord(side, edge);
}

/* Moves the corners to where the `lines` meet. Returns 0, and leaves them, if that is no longer
 * much the same quadrilateral: sides that are nearly parallel can meet anywhere. */
static int move_corners(float *corners, const struct line *const *lines, double diagonal) {
    float moved[8];
    for (int number = 0; number < 4; number++) {
        const double share = meeting(lines[number], lines[(number + 3) % 4]);
        const double x = coordinate_on(lines[number], share, 0),
                     y = coordinate_on(lines[number], share, 1);
        if (!(length_of(x - corners[2 * number], y - corners[2 * number + 1]) <
              FARTHEST_MOVE * diagonal))
            return 0;
        moved[2 * number] = (float)x, moved[2 * number + 1] = (float)y;
    }
    if (!corners_are_convex(moved) || bend_at(corners, 0, 2, 4) * bend_at(moved, 0, 2, 4) < 0)
        return 0;
    for (int number = 0; number < 8; number++) corners[number] = moved[number];
    return 1;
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

    struct refine_workspace *memory = (struct refine_workspace *)workspace;
    struct side *sides = memory->sides;
    const double diagonal = (length_between(corners, TOP_LEFT, BOTTOM_RIGHT) +
                             length_between(corners, BOTTOM_LEFT, TOP_RIGHT)) /
                            2;
    const double paper = paper_luma(&source, corners);
    clear_margins(&memory->strip);
    for (int number = 0; number < 4; number++) {
        struct side *side = &sides[number];
        side->source = &source, side->strip = &memory->strip, side->edge_count = 0,
        side->likeliest = NULL;
        for (int at = 0; at < 4; at++)
            side->line.ends[at / 2][at % 2] = corners[(2 * number + at) % 8];
        if (place_side(side, corners, number, diagonal)) survey(side, paper);
    }

    int chosen[4];
    double certainties[4];
    const struct line *lines[4];
    for (int number = 0; number < 4; number++) {
        certainties[number] = choose_edge(sides, number, &chosen[number]);
        record_edges(&sides[number], memory->records[number]);
    }
    for (int number = 0; number < 4; number++) {
        struct edge *edge = &sides[number].edges[chosen[number]];
        if (certainties[number] >= LEAST_CERTAINTY) sharpen(&sides[number], edge);
        else certainties[number] = 0;
        lines[number] = certainties[number] > 0 ? &edge->chord : &sides[number].line;
    }
    if (!move_corners(corners, lines, diagonal)) return LDRNET_OK;
    for (int number = 0; certainty && number < 4; number++)
        certainty[number] = (float)certainties[number];
    return LDRNET_OK;
}
