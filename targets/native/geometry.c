/* What follows from a document's corners and scores. tests/vectors/documents.json has examples. */

/* Where each corner's x is among the 8 floats. Its y comes next. */
enum { TOP_LEFT = 0, BOTTOM_LEFT = 2, BOTTOM_RIGHT = 4, TOP_RIGHT = 6 };

static inline double run_between(const float *corners, int from, int to) {
    return (double)corners[to] - corners[from];
}
static inline double rise_between(const float *corners, int from, int to) {
    return run_between(corners, from + 1, to + 1);
}
static inline double length_between(const float *corners, int from, int to) {
    return length_of(run_between(corners, from, to), rise_between(corners, from, to));
}

/* Twice the area of the triangle of three corners, with a sign that tells which way it turns. */
static inline double bend_at(const float *corners, int first, int second, int third) {
    return rise_between(corners, first, second) * run_between(corners, first, third) -
           run_between(corners, first, second) * rise_between(corners, first, third);
}

static int corners_are_finite(const float *corners) {
    for (int number = 0; number < 8; number++)
        if (!is_finite(corners[number])) return 0;
    return 1;
}

/* Whether the outline turns the same way at all four corners, as that of a flat document does. */
static int corners_are_convex(const float *corners) {
    int turns = 0;
    for (int corner = 0; corner < 8; corner += 2) {
        const double bend = bend_at(corners, corner, (corner + 2) & 7, (corner + 4) & 7);
        turns += (bend > 0) - (bend < 0);
    }
    return (turns == 4 || turns == -4) && corners_are_finite(corners);
}

double ldrnet_angle(const float *corners) {
    const double cosine =
        run_between(corners, TOP_LEFT, TOP_RIGHT) + run_between(corners, BOTTOM_LEFT, BOTTOM_RIGHT) +
        rise_between(corners, TOP_LEFT, BOTTOM_LEFT) + rise_between(corners, TOP_RIGHT, BOTTOM_RIGHT);
    const double sine =
        rise_between(corners, TOP_LEFT, TOP_RIGHT) + rise_between(corners, BOTTOM_LEFT, BOTTOM_RIGHT) -
        run_between(corners, TOP_LEFT, BOTTOM_LEFT) - run_between(corners, TOP_RIGHT, BOTTOM_RIGHT);
    return direction_of(cosine, sine);
}

int ldrnet_orientation(const float *corners) {
    const double angle = ldrnet_angle(corners);
    return is_finite(angle) ? (quotient(angle + 45, 90) & 3) * 90 : 0;
}

double ldrnet_distance(const float *corners, const float *guide) {
    double sum = 0;
    for (int number = 0; number < 8; number++) {
        const double gap = (double)corners[number] - guide[number];
        sum += gap * gap;
    }
    return sum;
}

/* Rounds to a side of at least one pixel. A length that is not a number gives 1. */
static int whole_side(double length) { return length >= 1 ? (int)smaller(length + 0.5, INT32_MAX) : 1; }

void ldrnet_outline_size(const float *corners, int *width, int *height) {
    *width = whole_side(larger(length_between(corners, TOP_LEFT, TOP_RIGHT),
                               length_between(corners, BOTTOM_LEFT, BOTTOM_RIGHT)));
    *height = whole_side(larger(length_between(corners, TOP_LEFT, BOTTOM_LEFT),
                                length_between(corners, TOP_RIGHT, BOTTOM_RIGHT)));
}

/* Writes (a, b, c), for which a x + b y + c is 0 through two corners and 1 at the bottom-right. */
static void line_through_corners(const float *corners, int from, int to, double *line) {
    const double scale = bend_at(corners, from, to, BOTTOM_RIGHT);
    const double a = rise_between(corners, from, to), b = -run_between(corners, from, to);
    line[0] = a / scale, line[1] = b / scale;
    line[2] = -(a * corners[from] + b * corners[from + 1]) / scale;
}

int ldrnet_homography(const float *corners, double width, double height, double *matrix) {
    if (!corners || !matrix) return LDRNET_BAD_ARGUMENT;
    if (!corners_are_convex(corners)) return LDRNET_NOT_CONVEX;
    /* In a unit square, x is 0 on the left side, y on the top, and x + y - w on the diagonal from
     * the top-right to the bottom-left. All three are 1 at the bottom-right. */
    double left[3], top[3], diagonal[3];
    line_through_corners(corners, TOP_LEFT, BOTTOM_LEFT, left);
    line_through_corners(corners, TOP_LEFT, TOP_RIGHT, top);
    line_through_corners(corners, TOP_RIGHT, BOTTOM_LEFT, diagonal);
    const double depth = -bend_at(corners, TOP_RIGHT, BOTTOM_LEFT, TOP_LEFT) /
                         bend_at(corners, TOP_RIGHT, BOTTOM_LEFT, BOTTOM_RIGHT);
    for (int column = 0; column < 3; column++) {
        matrix[column] = width * left[column] / depth;
        matrix[3 + column] = height * top[column] / depth;
        matrix[6 + column] = (left[column] + top[column] - diagonal[column]) / depth;
    }
    return LDRNET_OK;
}

int ldrnet_best_class(const float *logits, int count) {
    if (count < 2) return count < 1 || logits[0] > 0;
    int best = 0;
    for (int number = 1; number < count; number++)
        if (logits[number] > logits[best]) best = number;
    return best;
}

double ldrnet_confidence(const float *logits, int count) {
    if (count < 1) return 1;
    const float pair[2] = {0, logits[0]};
    if (count == 1) logits = pair, count = 2;
    const double top = logits[ldrnet_best_class(logits, count)];
    double odds = 0;
    for (int number = 1; number < count; number++) odds += exponential(logits[number] - top);
    return odds / (odds + exponential(logits[0] - top));
}
