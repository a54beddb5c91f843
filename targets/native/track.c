/* Follows a document through a video.
 *
 * The outline is a running mean of the measured corners. It covers about a second while the
 * document is still, and a single frame while it moves. Movement is told from noise by comparing
 * how far the measurements have drifted from the outline with how much they jump about. */

/* Times are in seconds, and distances are shares of the document's diagonal. */
#define LONGEST_MEAN 1.2 /* The time that the outline of a still document is averaged over */
#define FAST_DRIFT 0.07  /* The time over which movement of the whole document is noticed */
#define SLOW_DRIFT 0.3   /* The same for a single corner, as when a finger leaves it */
#define NOISE_MEMORY 0.5
#define LONGEST_LOSS 0.25 /* A document that is unseen for longer has left. */
#define LONGEST_GAP 1.0   /* Frames that are farther apart do not belong together. */
#define USUAL_INTERVAL (1.0 / 30)
#define STEADY_TIME 0.5
#define STEADY_RADIUS 0.0075
#define STEADY_MISFIT 0.02 /* How far a frame's own corners may be from a steady outline */
#define LONGEST_JUMP 0.3   /* Corners that are farther away belong to another document. */
#define FARTHEST_PIXEL 1e7

/* What an ldrnet_tracker holds. Arrays of 8 are like corners. */
struct track {
    double is_active, seconds;
    double outline[8], measured[8];
    double change[8]; /* From the measurement before the last one to the last, per second */
    double fast_drift[8], slow_drift[8];
    double noise[4];              /* The variance of each corner's measurements */
    double averaged;              /* The time that the outline now covers */
    double anchor[8], still_time; /* Where the outline came to rest, and for how long */
    double unseen_time, confidence, class_index;
    double own_order_time, other_order, other_order_time; /* See `follow_order`. */
};
typedef char track_fits_its_state[sizeof(struct track) <= sizeof(ldrnet_tracker) ? 1 : -1];

static inline double squared_length(const double *vector) {
    return vector[0] * vector[0] + vector[1] * vector[1];
}

/* The weight of a new value in a running mean that covers the time `memory`. */
static inline double weight_in_mean(double interval, double memory) {
    return interval / (interval + memory);
}

static double farthest_corner(const double *first, const double *second) {
    double farthest = 0;
    for (int at = 0; at < 8; at += 2)
        farthest =
            larger(farthest, length_of(first[at] - second[at], first[at + 1] - second[at + 1]));
    return farthest;
}

static double outline_diagonal(const double *outline) {
    return (length_of(outline[4] - outline[0], outline[5] - outline[1]) +
            length_of(outline[6] - outline[2], outline[7] - outline[3])) /
           2;
}

static int is_trackable(const ldrnet_document *document) {
    for (int at = 0; at < 8; at++)
        if (magnitude(document->corners[at]) > FARTHEST_PIXEL) return 0;
    return document->present && corners_are_convex(document->corners);
}

static void start_track(struct track *track, const ldrnet_document *document) {
    for (int at = 0; at < 8; at++) {
        track->outline[at] = track->measured[at] = track->anchor[at] = document->corners[at];
        track->change[at] = track->fast_drift[at] = track->slow_drift[at] = 0;
    }
    const double usual_noise = 0.001 * outline_diagonal(track->outline);
    for (int corner = 0; corner < 4; corner++) track->noise[corner] = usual_noise * usual_noise;
    track->is_active = 1, track->averaged = track->still_time = 0;
    track->own_order_time = track->other_order = track->other_order_time = 0;
}

/* Orders 0 to 3 start at that corner, and 4 to 7 also go the other way round. */
static inline int corner_in_order(int order, int corner) {
    return (order < 4 ? order + corner : order - corner) & 3;
}

/* Writes the corners in the order that lies nearest to the outline, and returns that order. */
static int match_corners(const struct track *track, const float *corners, double *matched) {
    int best = 0;
    double best_sum = 0;
    for (int order = 0; order < 8; order++) {
        double sum = 0;
        for (int at = 0; at < 8; at++) {
            const double gap =
                corners[2 * corner_in_order(order, at / 2) + at % 2] - track->outline[at];
            sum += gap * gap;
        }
        if (!order || sum < best_sum) best = order, best_sum = sum;
    }
    for (int at = 0; at < 8; at++)
        matched[at] = corners[2 * corner_in_order(best, at / 2) + at % 2];
    return best;
}

/* Whether to give up the track's order for the model's. That is right only if the track began with
 * a mistake: the model has insisted on one other order for far longer than it ever agreed. */
static int follow_order(struct track *track, int order, double interval) {
    if (order != track->other_order) track->other_order = order, track->other_order_time = 0;
    *(order ? &track->other_order_time : &track->own_order_time) += interval;
    return track->other_order_time > 1 + 10 * track->own_order_time;
}

static void reorder_certainty(float *certainty, int order) {
    const float given[4] = {certainty[0], certainty[1], certainty[2], certainty[3]};
    for (int side = 0; side < 4; side++)
        certainty[side] = given[corner_in_order(order, order < 4 ? side : side + 1)];
}

/* Updates the noise and the drifts. `elapsed` is the time since the last measurement. */
static void observe(struct track *track, const double *measured, double elapsed) {
    const double least_noise = 1e-5 * outline_diagonal(track->outline);
    for (int corner = 0; corner < 4; corner++) {
        double surprise[2];
        for (int axis = 0, at = 2 * corner; axis < 2; axis++, at++) {
            const double moved = measured[at] - track->measured[at],
                         gap = measured[at] - track->outline[at];
            surprise[axis] = moved - track->change[at] * elapsed;
            track->change[at] = moved / elapsed, track->measured[at] = measured[at];
            track->fast_drift[at] +=
                weight_in_mean(elapsed, FAST_DRIFT) * (gap - track->fast_drift[at]);
            track->slow_drift[at] +=
                weight_in_mean(elapsed, SLOW_DRIFT) * (gap - track->slow_drift[at]);
        }
        /* Even motion is no surprise, and noise gives one of six times its own variance. */
        const double variance = squared_length(surprise) / 6 + least_noise * least_noise;
        track->noise[corner] +=
            weight_in_mean(elapsed, NOISE_MEMORY) * (variance - track->noise[corner]);
    }
}

/* From 0 to 1. A side that is found in one frame and not in the next shifts two corners, but real
 * movement shifts at least three. So the second stillest corner decides. */
static double movement(const struct track *track) {
    double stillest = 1e9, second = 1e9;
    for (int corner = 0; corner < 4; corner++) {
        const double ratio = squared_length(track->fast_drift + 2 * corner) / track->noise[corner];
        second = smaller(second, larger(stillest, ratio)), stillest = smaller(stillest, ratio);
    }
    const double excess = larger(second - 1.5, 0);
    return excess / (excess + 1);
}

static void smooth(struct track *track, const double *measured, double elapsed) {
    observe(track, measured, elapsed);
    const double moving = movement(track);
    track->averaged = smaller(track->averaged + elapsed, LONGEST_MEAN);
    if (moving > 0) track->averaged = smaller(track->averaged, elapsed * (1 - moving) / moving);
    for (int corner = 0; corner < 4; corner++) {
        const double ratio = squared_length(track->slow_drift + 2 * corner) / track->noise[corner];
        const double memory = smaller(track->averaged, LONGEST_MEAN / larger(4 * ratio - 3, 1));
        const double weight = weight_in_mean(elapsed, memory);
        for (int at = 2 * corner; at < 2 * corner + 2; at++)
            track->outline[at] += weight * (measured[at] - track->outline[at]);
    }
}

/* `interval` is 0 for a repeated timestamp, so that stillness is only counted in real time. */
static int is_steady(struct track *track, double interval) {
    const double diagonal = outline_diagonal(track->outline);
    track->still_time += interval;
    if (farthest_corner(track->outline, track->anchor) > STEADY_RADIUS * diagonal) {
        for (int at = 0; at < 8; at++) track->anchor[at] = track->outline[at];
        track->still_time = 0;
    }
    return track->still_time >= STEADY_TIME &&
           farthest_corner(track->outline, track->measured) <= STEADY_MISFIT * diagonal;
}

/* Takes in a frame's document, and returns whether it is steady. */
static int track_seen(struct track *track, ldrnet_document *document, double interval,
                      double step) {
    int steady = 0;
    if (track->is_active) {
        double measured[8];
        const int order = match_corners(track, document->corners, measured);
        const double jump =
            farthest_corner(measured, track->outline) / outline_diagonal(track->outline);
        track->is_active = jump <= LONGEST_JUMP && !follow_order(track, order, step);
        if (track->is_active) {
            reorder_certainty(document->certainty, order);
            smooth(track, measured, track->unseen_time + step);
            steady = is_steady(track, interval);
        }
    }
    if (!track->is_active) start_track(track, document);
    track->unseen_time = 0;
    track->confidence = document->confidence, track->class_index = document->class_index;
    return steady;
}

/* Carries the outline over a frame without a document. One is forgiven even at a low frame rate. */
static void track_unseen(struct track *track, ldrnet_document *document, double step) {
    if (track->unseen_time > 0 && track->unseen_time + step > LONGEST_LOSS) track->is_active = 0;
    document->present = track->is_active != 0;
    for (int side = 0; side < 4; side++) document->certainty[side] = 0;
    if (!document->present) {
        document->class_index = 0;
        return;
    }
    track->unseen_time += step;
    document->confidence = (float)track->confidence,
    document->class_index = (int)track->class_index;
    const double moving = movement(track);
    for (int at = 0; at < 8; at++) track->outline[at] += moving * track->change[at] * step;
}

int ldrnet_track(ldrnet_tracker *tracker, double seconds, ldrnet_document *document, int *steady) {
    if (!tracker || !document || !is_finite(seconds)) return LDRNET_BAD_ARGUMENT;
    struct track *track = (struct track *)tracker->state;
    /* Time that goes backward is a new video, or a seek. */
    const double interval = seconds - track->seconds;
    if (interval < 0 || interval > LONGEST_GAP) track->is_active = 0;
    track->seconds = seconds;
    /* A repeated timestamp still counts as a frame, or a stuck clock would freeze the outline. */
    const double step = interval > 0 ? larger(interval, 0.001) : USUAL_INTERVAL;

    int is_ready = 0;
    if (is_trackable(document)) is_ready = track_seen(track, document, interval, step);
    else track_unseen(track, document, step);
    for (int at = 0; document->present && at < 8; at++)
        document->corners[at] = (float)track->outline[at];
    if (steady) *steady = is_ready;
    return LDRNET_OK;
}
