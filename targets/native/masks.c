/* Fits a quadrilateral to a mask model's output. Lengths are in cells of the mask.
 *
 * 1. Walk around each region above 0.5, and keep the largest.
 * 2. Take its convex hull, and remove sides until four are left.
 * 3. Move each side onto the points where the mask crosses 0.5, and intersect the sides. So a corner
 *    that is rounded, under a finger or outside the frame is still found.
 *
 * ldrdeploy/data/masks.py fits labels in the same way, and a test holds the two together. */

enum {
    MASK_COLUMNS = LDRNET_MASK_WIDTH,
    MASK_ROWS = LDRNET_MASK_HEIGHT,
    MOST_CROSSINGS = 8 * (MASK_COLUMNS + MASK_ROWS),
    LINE_ANCHORS = 12, /* Lines are tried through pairs of this many points along a side. */
};

struct mask_point { double x, y; };

struct mask_workspace {
    uint8_t walked[MASK_ROWS][MASK_COLUMNS]; /* Whether a walk has passed the cell's left side */
    int leftmost[MASK_ROWS + 1], rightmost[MASK_ROWS + 1];
    struct mask_point hull[2 * MASK_ROWS + 3], crossings[MOST_CROSSINGS], nearby[MOST_CROSSINGS];
    int crossing_count;
};

/* A walk around a region, which starts down the left side of the cell (x, y). */
struct mask_outline {
    int x, y, steps;
    double area; /* Within the centres of its outer cells. It is negative around a hole. */
};

static inline struct mask_point mask_point_at(double x, double y) {
    const struct mask_point point = {x, y};
    return point;
}
static inline struct mask_point mask_vector(struct mask_point from, struct mask_point to) {
    return mask_point_at(to.x - from.x, to.y - from.y);
}

/* Positive if `second` turns away from `first` as the sides tl-bl, bl-br, br-tr and tr-tl do. */
static inline double mask_turn(struct mask_point first, struct mask_point second) {
    return first.y * second.x - first.x * second.y;
}

static inline int is_mask_cell(int x, int y) {
    return (unsigned)x < MASK_COLUMNS && (unsigned)y < MASK_ROWS;
}
static inline int is_in_region(const float *mask, int x, int y) {
    return is_mask_cell(x, y) && mask[y * MASK_COLUMNS + x] > 0.5f;
}

/* Notes the cell's extent, and where the mask crosses 0.5 on the way to (x + right, y + down). */
static void note_crossing(struct mask_workspace *work, const float *mask, int x, int y, int right,
                          int down, int is_kept) {
    for (int row = y; row <= y + 1; row++) {
        work->leftmost[row] = least(work->leftmost[row], x);
        work->rightmost[row] = greatest(work->rightmost[row], x + 1);
    }
    if (!is_kept || !is_mask_cell(x + right, y + down)) return;
    const double here = mask[y * MASK_COLUMNS + x], there = mask[(y + down) * MASK_COLUMNS + x + right];
    const double share = (here - 0.5) / (here - there);
    work->crossings[work->crossing_count++] =
        mask_point_at(x + 0.5 + share * right, y + 0.5 + share * down);
}

/* Follows the sides of cells that part the region from the rest. Cells that touch at a corner are
 * one region. Unless `spacing` is 0, it notes the extent, and one crossing in every `spacing`. */
static struct mask_outline walk_outline(struct mask_workspace *work, const float *mask, int x, int y,
                                        int spacing) {
    struct mask_outline outline = {x, y, 0, 0};
    int right = -1, down = 0; /* The way out of the region. The walk goes along (down, -right). */
    int countdown = 0;
    do {
        if (right < 0) work->walked[y][x] = 1;
        if (spacing) {
            note_crossing(work, mask, x, y, right, down, countdown == 0);
            countdown = countdown ? countdown - 1 : spacing - 1;
        }
        const int ahead_x = down, ahead_y = -right, from_x = x, from_y = y;
        if (is_in_region(mask, x + ahead_x + right, y + ahead_y + down)) {
            x += ahead_x + right, y += ahead_y + down;
            right = -ahead_x, down = -ahead_y;
        } else if (is_in_region(mask, x + ahead_x, y + ahead_y)) {
            x += ahead_x, y += ahead_y;
        } else {
            right = ahead_x, down = ahead_y;
        }
        outline.area += mask_turn(mask_point_at(from_x, from_y), mask_point_at(x, y)) / 2;
        outline.steps++;
    } while (x != outline.x || y != outline.y || right >= 0);
    return outline;
}

/* Its area is 0 if there is no region, or if the mask holds anything but finite numbers. */
static struct mask_outline largest_outline(struct mask_workspace *work, const float *mask) {
    struct mask_outline largest = {0, 0, 0, 0};
    int all_finite = 1;
    for (int y = 0; y < MASK_ROWS; y++)
        for (int x = 0; x < MASK_COLUMNS; x++) {
            const float probability = mask[y * MASK_COLUMNS + x];
            work->walked[y][x] = 0, all_finite &= probability - probability == 0;
        }
    for (int y = 0; all_finite && y < MASK_ROWS; y++)
        for (int x = 0; x < MASK_COLUMNS; x++) {
            if (!is_in_region(mask, x, y) || is_in_region(mask, x - 1, y) || work->walked[y][x]) continue;
            const struct mask_outline outline = walk_outline(work, mask, x, y, 0);
            if (outline.area > largest.area) largest = outline;
        }
    return largest;
}

/* Goes down the region's left side and up its right. Returns the number of the hull's corners. */
static int convex_hull(struct mask_workspace *work) {
    struct mask_point *hull = work->hull;
    int count = 0;
    for (int side = 0; side < 2; side++)
        for (int step = 0, first = count; step <= MASK_ROWS; step++) {
            const int y = side ? MASK_ROWS - step : step;
            if (work->leftmost[y] > work->rightmost[y]) continue;
            const struct mask_point next = mask_point_at(side ? work->rightmost[y] : work->leftmost[y], y);
            while (count >= first + 2 && mask_turn(mask_vector(hull[count - 2], hull[count - 1]),
                                                   mask_vector(hull[count - 1], next)) <= 0)
                count--;
            hull[count++] = next;
        }
    return count;
}

/* Where two lines meet, each given by a point and a direction. */
static struct mask_point lines_meet(struct mask_point first, struct mask_point first_way,
                                    struct mask_point second, struct mask_point second_way) {
    const double along =
        mask_turn(mask_vector(first, second), second_way) / mask_turn(first_way, second_way);
    return mask_point_at(first.x + along * first_way.x, first.y + along * first_way.y);
}

/* Removes a side by extending its two neighbours, each time the one that adds the least area. A
 * convex polygon of five or more sides always has one whose neighbours meet. */
static void reduce_to_four_sides(struct mask_point *hull, int count) {
    for (; count > 4; count--) {
        int best = -1;
        double least_added = 0;
        struct mask_point tip = hull[0];
        for (int before = count - 3, start = count - 2, end = count - 1, after = 0; after < count;
             before = start, start = end, end = after++) {
            const struct mask_point into = mask_vector(hull[before], hull[start]);
            const struct mask_point out = mask_vector(hull[end], hull[after]);
            if (mask_turn(into, out) <= 0) continue;
            const struct mask_point meeting = lines_meet(hull[start], into, hull[end], out);
            const double added =
                mask_turn(mask_vector(hull[start], meeting), mask_vector(meeting, hull[end]));
            if (best < 0 || added < least_added) best = end, least_added = added, tip = meeting;
        }
        hull[best ? best - 1 : count - 1] = tip;
        for (int corner = greatest(best, 0); corner < count - 1; corner++) hull[corner] = hull[corner + 1];
    }
}

/* Shell's sort. */
static void sort_by_x(struct mask_point *points, int count) {
    for (int gap = count / 2; gap > 0; gap /= 2)
        for (int next = gap; next < count; next++) {
            const struct mask_point point = points[next];
            int at = next;
            for (; at >= gap && points[at - gap].x > point.x; at -= gap) points[at] = points[at - gap];
            points[at] = point;
        }
}

static inline double miss_of(struct mask_point point, struct mask_point anchor, double slope) {
    return magnitude(anchor.y + slope * (point.x - anchor.x) - point.y);
}

/* Keeps only the points near the line that most of them agree on, and returns how many those are.
 * The points are sorted by x. It keeps none if that line is steeper than 45 degrees. */
static int keep_points_in_line(struct mask_point *points, int count, double tolerance) {
    struct mask_point anchor = points[0];
    double least_misses = -1, best_slope = 0;
    for (int first = 0; first < LINE_ANCHORS; first++)
        for (int second = first + 3; second < LINE_ANCHORS; second++) {
            const struct mask_point from = points[quotient(first * (count - 1), LINE_ANCHORS - 1)];
            const struct mask_point to = points[quotient(second * (count - 1), LINE_ANCHORS - 1)];
            const double slope = (to.y - from.y) / (to.x - from.x + 1e-9);
            double misses = 0;
            for (int number = 0; number < count; number++)
                misses += smaller(miss_of(points[number], from, slope), tolerance);
            if (least_misses < 0 || misses < least_misses)
                least_misses = misses, anchor = from, best_slope = slope;
        }
    int kept = 0;
    for (int number = 0; number < count; number++)
        if (miss_of(points[number], anchor, best_slope) < tolerance) points[kept++] = points[number];
    return magnitude(best_slope) < 1 ? kept : 0;
}

/* Moves the line through `*start` along `*way` onto the crossings within `reach` of it. With few of
 * them, it stays. */
static void fit_mask_side(struct mask_workspace *work, struct mask_point *start, struct mask_point *way,
                          double reach, double tolerance) {
    /* In `nearby`, x runs along the side and y across it. */
    struct mask_point *nearby = work->nearby;
    const double length = length_of(way->x, way->y), cosine = way->x / length, sine = way->y / length;
    int count = 0;
    for (int number = 0; number < work->crossing_count; number++) {
        const struct mask_point offset = mask_vector(*start, work->crossings[number]);
        const double x = offset.x * cosine + offset.y * sine, y = offset.y * cosine - offset.x * sine;
        /* Towards its ends the search narrows, to leave out the neighbouring sides. */
        if (magnitude(y) < smaller(reach + tolerance, smaller(x, length - x)))
            nearby[count++] = mask_point_at(x, y);
    }
    if (count < 4) return;
    sort_by_x(nearby, count);
    count = keep_points_in_line(nearby, count, tolerance);
    if (!count || nearby[count - 1].x - nearby[0].x <= length / 5) return;

    /* The line of least squared distances goes through the mean, along the principal axis. */
    struct mask_point mean = {0, 0};
    for (int number = 0; number < count; number++) mean.x += nearby[number].x, mean.y += nearby[number].y;
    mean.x /= count, mean.y /= count;
    double spread = 0, skew = 0;
    for (int number = 0; number < count; number++) {
        const struct mask_point offset = mask_vector(mean, nearby[number]);
        spread += offset.x * offset.x - offset.y * offset.y, skew += 2 * offset.x * offset.y;
    }
    const double run = spread + length_of(spread, skew);
    *way = mask_point_at(run * cosine - skew * sine, run * sine + skew * cosine);
    start->x += mean.x * cosine - mean.y * sine, start->y += mean.x * sine + mean.y * cosine;
}

/* One round of fitting. It returns 0, and leaves the corners, if they would move implausibly. */
static int fit_mask_sides(struct mask_workspace *work, struct mask_point *corners, double span,
                          double reach) {
    struct mask_point starts[4], ways[4], moved[4];
    float outline[8];
    for (int side = 0; side < 4; side++) {
        starts[side] = corners[side], ways[side] = mask_vector(corners[side], corners[(side + 1) & 3]);
        fit_mask_side(work, &starts[side], &ways[side], reach * span, 1 + 0.006 * span);
    }
    for (int corner = 0; corner < 4; corner++) {
        const int before = (corner + 3) & 3;
        moved[corner] = lines_meet(starts[before], ways[before], starts[corner], ways[corner]);
        const struct mask_point shift = mask_vector(corners[corner], moved[corner]);
        if (!(magnitude(shift.x) < span / 2 && magnitude(shift.y) < span / 2)) return 0;
        outline[2 * corner] = (float)moved[corner].x, outline[2 * corner + 1] = (float)moved[corner].y;
    }
    if (!corners_are_convex(outline) || bend_at(outline, TOP_LEFT, BOTTOM_LEFT, BOTTOM_RIGHT) < 0) return 0;
    for (int corner = 0; corner < 4; corner++) corners[corner] = moved[corner];
    return 1;
}

/* Writes the corners as fractions, starting from the one nearest the top-left, and returns 1. It
 * returns 0 if the largest region covers under 0.2% of the mask, and so is noise. */
static int fit_mask(const float *mask, float *corners, struct mask_workspace *work) {
    const struct mask_outline outline = largest_outline(work, mask);
    if (outline.area < 0.002 * MASK_COLUMNS * MASK_ROWS) return 0;
    for (int y = 0; y <= MASK_ROWS; y++) work->leftmost[y] = MASK_COLUMNS, work->rightmost[y] = 0;
    work->crossing_count = 0;
    walk_outline(work, mask, outline.x, outline.y, quotient(outline.steps, MOST_CROSSINGS) + 1);

    struct mask_point *quad = work->hull;
    reduce_to_four_sides(quad, convex_hull(work));
    const double span =
        square_root(mask_turn(mask_vector(quad[0], quad[2]), mask_vector(quad[1], quad[3])) / 2);
    if (fit_mask_sides(work, quad, span, 0.25)) fit_mask_sides(work, quad, span, 0.06);

    int first = 0;
    for (int corner = 1; corner < 4; corner++)
        if (quad[corner].x + quad[corner].y < quad[first].x + quad[first].y) first = corner;
    for (int corner = 0; corner < 4; corner++) {
        corners[2 * corner] = (float)(quad[(first + corner) & 3].x / MASK_COLUMNS);
        corners[2 * corner + 1] = (float)(quad[(first + corner) & 3].y / MASK_ROWS);
    }
    return 1;
}

int ldrnet_turn_mask(const float *upright, int rotation, float *mask) {
    /* For each quarter turn: where the upright mask's first cell goes, its next column and row. */
    static const struct { int first, right, down; } turns[] = {
        {0, 1, MASK_COLUMNS},
        {(MASK_COLUMNS - 1) * MASK_ROWS, -MASK_ROWS, 1},
        {MASK_COLUMNS * MASK_ROWS - 1, -1, -MASK_COLUMNS},
        {MASK_ROWS - 1, MASK_ROWS, -1},
    };
    if (!upright || !mask) return LDRNET_BAD_ARGUMENT;
    if (!is_rotation(rotation)) return LDRNET_BAD_ROTATION;
    const int turn = rotation / 90;
    for (int y = 0; y < MASK_ROWS; y++)
        for (int x = 0, at = turns[turn].first + y * turns[turn].down; x < MASK_COLUMNS; x++)
            mask[at + x * turns[turn].right] = upright[y * MASK_COLUMNS + x];
    return LDRNET_OK;
}
