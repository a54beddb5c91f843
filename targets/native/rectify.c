/* Cuts a document out of its frame, flat and upright. ldrdeploy/codegen/frames/rectifying.py has
 * the pixel loops.
 *
 * The image is made in square blocks. A pixel is one bilinear sample of the frame or, in a block
 * that shrinks the frame, the mean of a grid of samples that are at most about a pixel apart. */

enum { WARP_MOST_SAMPLES = 256 }; /* Along one side of a pixel */

struct rectify_workspace {
    /* Below the patch lie a row that is read with a weight of 0, one that starts with black, and another. */
    ALIGNED uint8_t patch[WARP_PATCH + 3][3 * WARP_PATCH];
    ALIGNED uint8_t tile[WARP_TILE][4 * WARP_TILE];
    ALIGNED uint8_t lines[3][WARP_PATCH];
    /* The last pixel of each row takes the samples that only fill up a vector. */
    ALIGNED int32_t totals[WARP_TILE][4 * (WARP_TILE + 1)];
};

struct warp_box { int left, top, width, height; };

/* One block of the image, and what is needed to sample it. */
struct warp {
    struct source source;
    struct rectify_workspace *workspace;
    double matrix[9]; /* From the image's (x, y, 1) to the frame */
    struct warp_box block;
    uint8_t *pixels; /* Where the block goes in the image */
    int row_stride;
    int across, down; /* The samples along the sides of each pixel */
};

/* Writes the matrix from the unit square's (u, v, 1) to the frame. The third coordinate is the
 * distance from the camera, in units of the top-left corner's. */
static int project_square(const float *corners, float margin, double *matrix) {
    if (!corners || !is_finite(margin) || margin <= -0.5f) return LDRNET_BAD_ARGUMENT;
    if (!corners_are_convex(corners)) return LDRNET_NOT_CONVEX;
    const double whole = bend_at(corners, TOP_RIGHT, BOTTOM_LEFT, BOTTOM_RIGHT);
    const double right = bend_at(corners, TOP_LEFT, BOTTOM_LEFT, BOTTOM_RIGHT) / whole;
    const double bottom = bend_at(corners, TOP_RIGHT, TOP_LEFT, BOTTOM_RIGHT) / whole;
    for (int axis = 0; axis < 2; axis++) {
        matrix[3 * axis] = right * corners[TOP_RIGHT + axis] - corners[TOP_LEFT + axis];
        matrix[3 * axis + 1] = bottom * corners[BOTTOM_LEFT + axis] - corners[TOP_LEFT + axis];
        matrix[3 * axis + 2] = corners[TOP_LEFT + axis];
    }
    matrix[6] = right - 1, matrix[7] = bottom - 1, matrix[8] = 1;
    return LDRNET_OK;
}

/* The document's width divided by its height.
 *
 * With the origin at the frame's centre, the first two columns of the matrix are the document's top
 * and left side in space: (x, y, focal length * z). The focal length is the one that puts them at a
 * right angle. That tells nothing when a side faces the camera squarely, and little when it nearly
 * does, so the estimate is weighed against a phone's usual focal length by their variances. */
static double true_proportions(const double *matrix, int frame_width, int frame_height) {
    const double unit = greatest(frame_width, frame_height);
    double x[2], y[2], z[2], flat[2]; /* `flat` is the squared length without z. */
    for (int side = 0; side < 2; side++) {
        z[side] = matrix[6 + side];
        x[side] = (matrix[side] - z[side] * frame_width / 2) / unit;
        y[side] = (matrix[3 + side] - z[side] * frame_height / 2) / unit;
        flat[side] = x[side] * x[side] + y[side] * y[side];
    }
    /* Lengths are in units of the frame's longer side. These three are squared focal lengths. */
    const double usual = 0.85 * 0.85, shortest = 0.35 * 0.35, longest = 5 * 5;
    const double prior_variance = usual * usual, corner_error = 0.001;

    /* The sides' dot product, which ought to be 0, and its variance from the corners' errors. */
    const double slope = z[0] * z[1], product = x[0] * x[1] + y[0] * y[1] + usual * slope;
    const double tilts = z[0] * z[0] / flat[0] + z[1] * z[1] / flat[1];
    const double variance = corner_error * corner_error * (flat[0] + flat[1] + 4 * usual * usual * tilts);
    const double gain = prior_variance * slope / (prior_variance * slope * slope + variance);
    const double focal = smaller(larger(usual - gain * product, shortest), longest);
    return square_root((flat[0] + focal * z[0] * z[0]) / (flat[1] + focal * z[1] * z[1]));
}

int ldrnet_rectified_size(const float *corners, int frame_width, int frame_height, float margin,
                          int *width, int *height) {
    if (!width || !height) return LDRNET_BAD_ARGUMENT;
    if (least(frame_width, frame_height) < 1) return LDRNET_BAD_SIZE;
    if (greatest(frame_width, frame_height) > LDRNET_MAX_FRAME_SIDE) return LDRNET_BAD_SIZE;
    double matrix[9];
    const int status = project_square(corners, margin, matrix);
    if (status) return status;

    int outline_width, outline_height;
    ldrnet_outline_size(corners, &outline_width, &outline_height);
    const double proportions = true_proportions(matrix, frame_width, frame_height);
    double rows = larger(outline_height, outline_width / proportions) * (1 + 2.0 * margin);
    rows = smaller(rows, LDRNET_MAX_FRAME_SIDE / larger(proportions, 1));
    *width = whole_side(rows * proportions), *height = whole_side(rows);
    return LDRNET_OK;
}

/* Writes the frame's x, y and third coordinate, before the division, for a point of the image. */
static void warp_point(const double *matrix, double x, double y, double *point) {
    for (int axis = 0; axis < 3; axis++)
        point[axis] = matrix[3 * axis] * x + matrix[3 * axis + 1] * y + matrix[3 * axis + 2];
}

/* How many samples each pixel of the block needs along `axis`, which is 0 for x and 1 for y. */
static int samples_needed(const struct warp *warp, int axis) {
    const struct warp_box block = warp->block;
    const double *step = warp->matrix + axis;
    double longest = 0, nearest = 0;
    for (int corner = 0; corner < 4; corner++) {
        double point[3];
        warp_point(warp->matrix, block.left + (corner & 1) * block.width,
                   block.top + (corner >> 1) * block.height, point);
        const double x = step[0] * point[2] - step[6] * point[0];
        const double y = step[3] * point[2] - step[6] * point[1];
        longest = larger(longest, length_of(x, y));
        nearest = corner ? smaller(nearest, point[2]) : point[2];
    }
    /* Shrinking by up to an eighth leaves no aliasing that one could see. */
    const double pixels = longest / (nearest * nearest);
    return greatest((int)smaller(pixels + 0.875, WARP_MOST_SAMPLES), 1);
}

/* Whether vectors can load `count` pixels of a row from column `left` on, and stay within it. */
static int fits_vectors(const struct plane *plane, int offset, int left, int count) {
    return offset + (int64_t)((left + count) >> plane->shift) * plane->pixel_stride <= plane->row_bytes;
}

static void pick_channel(const struct warp *warp, const struct plane *plane, int offset,
                         struct warp_box box, int y, uint8_t *line, int line_stride) {
    const uint8_t *row = plane->data + sample_row(plane, y) * plane->row_stride + offset;
    warp->source.kernels->warp_pick(row, line, box.left, box.width, plane->shift, plane->width - 1,
                                    plane->pixel_stride, line_stride);
}

/* Copies a box of an RGB frame to the patch. Red and blue stay in the frame's order. */
static void copy_patch(const struct warp *warp, struct warp_box box, int padded_width) {
    const struct frame_kernels *kernels = warp->source.kernels;
    const struct plane *plane = &warp->source.planes[0];
    const int stride = plane->pixel_stride;
    if (stride <= 4 && fits_vectors(plane, 0, box.left, box.width)) {
        const int width = fits_vectors(plane, 0, box.left, padded_width) ? padded_width : box.width;
        (stride == 3 ? kernels->warp_copy_3_to_3 : kernels->warp_copy_4_to_3)(
            plane->data + box.top * plane->row_stride + box.left * stride, warp->workspace->patch,
            (int)plane->row_stride, 3 * WARP_PATCH, width, box.height, 0);
        return;
    }
    for (int y = 0; y < box.height; y++)
        for (int channel = 0; channel < 3; channel++)
            pick_channel(warp, plane, channel, box, box.top + y, warp->workspace->patch[y] + channel, 3);
}

/* Converts a box of a YUV frame, whose left column is even, to RGB in the patch. */
static void convert_patch(const struct warp *warp, struct warp_box box, int padded_width) {
    const struct source *source = &warp->source;
    const struct frame_kernels *kernels = source->kernels;
    const int is_paired = source->plane_count == 2;
    const struct plane *luma = &source->planes[0];
    uint8_t(*lines)[WARP_PATCH] = warp->workspace->lines;
    const int reads_luma = luma->pixel_stride == 1 && fits_vectors(luma, 0, box.left, padded_width);

    for (int y = box.top; y < box.top + box.height; y++) {
        for (int channel = 1; channel < 3 && (y == box.top || !(y & 1)); channel++) {
            const struct plane *plane = &source->planes[is_paired ? 1 : channel];
            const int offset = is_paired ? plane->channel_offsets[channel - 1] : 0;
            const int stride = plane->pixel_stride;
            if (stride > 2 || !fits_vectors(plane, offset, box.left, padded_width)) {
                pick_channel(warp, plane, offset, box, y, lines[channel], 1);
                continue;
            }
            const uint8_t *row = plane->data + sample_row(plane, y) * plane->row_stride + offset;
            (stride == 1 ? kernels->warp_double_planar : kernels->warp_double_paired)(
                row + (box.left >> 1) * stride, lines[channel], box.width);
        }
        if (!reads_luma) pick_channel(warp, luma, 0, box, y, lines[0], 1);
        kernels->convert_planar(reads_luma ? luma->data + y * luma->row_stride + box.left : lines[0],
                                lines[1], lines[2], warp->workspace->patch[y - box.top],
                                colour_matrices[source->frame->format], box.width);
    }
}

enum tile_outcome { TILE_SAMPLED, TILE_OUTSIDE, TILE_TOO_LARGE };

/* Fills the tile with a box of the block's samples, unless the outcome says why not. */
static enum tile_outcome sample_tile(const struct warp *warp, struct warp_box samples) {
    /* From a sample's column and row in the tile, to the frame with whole numbers at its pixels. */
    double matrix[9], origin[3];
    warp_point(warp->matrix, warp->block.left + (samples.left + 0.5) / warp->across,
               warp->block.top + (samples.top + 0.5) / warp->down, origin);
    for (int axis = 0; axis < 3; axis++) {
        matrix[3 * axis] = warp->matrix[3 * axis] / (warp->across * origin[2]);
        matrix[3 * axis + 1] = warp->matrix[3 * axis + 1] / (warp->down * origin[2]);
        matrix[3 * axis + 2] = origin[axis] / origin[2];
    }
    for (int number = 0; number < 6; number++) matrix[number] -= 0.5 * matrix[6 + number % 3];

    /* A box's image is convex, so its corners bound it. */
    double low[2] = {matrix[2], matrix[5]}, high[2] = {matrix[2], matrix[5]};
    for (int corner = 1; corner < 4; corner++) {
        double point[3];
        warp_point(matrix, (corner & 1) * (samples.width - 1), (corner >> 1) * (samples.height - 1), point);
        for (int axis = 0; axis < 2; axis++) {
            low[axis] = smaller(low[axis], point[axis] / point[2]);
            high[axis] = larger(high[axis], point[axis] / point[2]);
        }
    }
    const int sides[2] = {warp->source.frame->width, warp->source.frame->height};
    for (int axis = 0; axis < 2; axis++)
        if (!(high[axis] > -0.5 && low[axis] < sides[axis] - 0.5)) return TILE_OUTSIDE;
    if (greatest(samples.width, samples.height) > WARP_TILE) return TILE_TOO_LARGE;
    if (larger(high[0] - low[0], high[1] - low[1]) > WARP_PATCH - 4) return TILE_TOO_LARGE;

    struct warp_box box;
    box.left = greatest((int)low[0], 0) & ~1, box.top = greatest((int)low[1], 0);
    box.width = least((int)high[0] + 2, sides[0]) - box.left;
    box.height = least((int)high[1] + 2, sides[1]) - box.top;
    const struct frame_kernels *kernels = warp->source.kernels;
    const int lanes = kernels->vector_bytes >> 1, padded_width = (box.width + lanes - 1) & -lanes;
    (is_yuv(warp->source.frame) ? convert_patch : copy_patch)(warp, box, padded_width);

    float in_patch[9];
    for (int column = 0; column < 3; column++) {
        const double depth = matrix[6 + column];
        in_patch[column] = (float)(WARP_STEPS * (matrix[column] - box.left * depth));
        in_patch[3 + column] = (float)(WARP_STEPS * (matrix[3 + column] - box.top * depth));
        in_patch[6 + column] = (float)depth;
    }
    struct rectify_workspace *workspace = warp->workspace;
    kernels->warp_project(in_patch, workspace->tile, samples.width, samples.height, box.width, box.height);
    const int prefetch_stride = warp->across * warp->down == 1 ? warp->row_stride : 0;
    kernels->warp_interpolate(workspace->patch, workspace->tile, warp->pixels, samples.width,
                              samples.height, prefetch_stride);
    return TILE_SAMPLED;
}

/* Adds a box of the block's samples to the totals of their pixels. Those outside the frame add 0. */
static void add_samples(const struct warp *warp, struct warp_box samples) {
    const enum tile_outcome outcome = sample_tile(warp, samples);
    if (outcome == TILE_OUTSIDE) return;
    if (outcome == TILE_TOO_LARGE) {
        struct warp_box first = samples, second = samples;
        const int is_wide = samples.width > samples.height, side = greatest(samples.width, samples.height);
        const int half = side > WARP_TILE ? ((side >> 1) + WARP_TILE - 1) & -WARP_TILE : side >> 1;
        if (is_wide) first.width = half, second.left += half, second.width -= half;
        else first.height = half, second.top += half, second.height -= half;
        add_samples(warp, first);
        add_samples(warp, second);
        return;
    }

    uint8_t owners[WARP_TILE];
    for (int x = 0, owner = quotient(samples.left, warp->across); x < WARP_TILE; x++) {
        owner += samples.left + x == (owner + 1) * warp->across;
        owners[x] = (uint8_t)(x < samples.width ? owner : WARP_TILE);
    }
    for (int y = 0, row = quotient(samples.top, warp->down); y < samples.height; row++) {
        const int stop = least((row + 1) * warp->down - samples.top, samples.height);
        warp->source.kernels->warp_accumulate(warp->workspace->tile[y], owners,
                                              warp->workspace->totals[row], samples.width, stop - y);
        y = stop;
    }
}

/* Leaves the block's pixels in the tile. */
static void render_block(struct warp *warp) {
    const struct warp_box block = warp->block;
    struct rectify_workspace *workspace = warp->workspace;
    warp->across = samples_needed(warp, 0), warp->down = samples_needed(warp, 1);
    const struct warp_box samples = {0, 0, block.width * warp->across, block.height * warp->down};
    if (warp->across * warp->down == 1 && sample_tile(warp, samples) == TILE_SAMPLED) return;

    for (int y = 0; y < block.height; y++)
        for (int at = 0; at < 4 * (WARP_TILE + 1); at++) workspace->totals[y][at] = 0;
    add_samples(warp, samples);
    for (int y = 0; y < block.height; y++)
        warp->source.kernels->warp_average(workspace->totals[y], workspace->tile[y], block.width,
                                           warp->across * warp->down);
}

/* Makes a matrix from `project_square` start from the pixels of an image with this margin. Returns
 * whether all of that image lies in front of the camera. */
static int fit_image(double *matrix, double margin, int width, int height) {
    for (double *row = matrix; row < matrix + 9; row += 3) {
        row[2] -= margin * (row[0] + row[1]);
        row[0] *= (1 + 2 * margin) / width, row[1] *= (1 + 2 * margin) / height;
    }
    return matrix[8] + smaller(matrix[6] * width, 0) + smaller(matrix[7] * height, 0) > 1e-6;
}

int ldrnet_rectify(const ldrnet_frame *frame, const float *corners, float margin, uint8_t *pixels,
                   int width, int height, int row_stride, int format, void *workspace) {
    struct warp warp;
    int status = pixels ? open_source(&warp.source, frame, workspace) : LDRNET_BAD_ARGUMENT;
    if (!status) status = project_square(corners, margin, warp.matrix);
    if (status) return status;
    if (format < LDRNET_RGB || format > LDRNET_BGRA) return LDRNET_BAD_FORMAT;
    if (least(width, height) < 1 || greatest(width, height) > LDRNET_MAX_FRAME_SIDE) return LDRNET_BAD_SIZE;
    const int bytes = format >= LDRNET_RGBA ? 4 : 3;
    if (!row_stride) row_stride = width * bytes;
    if (row_stride < width * bytes) return LDRNET_BAD_STRIDE;
    if (!fit_image(warp.matrix, margin, width, height)) return LDRNET_BAD_ARGUMENT;

    const struct frame_kernels *kernels = warp.source.kernels;
    const int wants_blue_first = format == LDRNET_BGR || format == LDRNET_BGRA;
    const int swaps = wants_blue_first != (warp.source.planes[0].channel_offsets[0] == 2);
    warp.workspace = (struct rectify_workspace *)workspace;
    for (int channel = 0; channel < 3; channel++) warp.workspace->patch[WARP_PATCH + 1][channel] = 0;

    for (int top = 0; top < height; top += WARP_TILE) {
        for (int left = 0; left < width; left += WARP_TILE) {
            const struct warp_box block = {left, top, least(width - left, WARP_TILE),
                                           least(height - top, WARP_TILE)};
            warp.block = block, warp.row_stride = row_stride;
            warp.pixels = pixels + (size_t)top * (size_t)row_stride + left * bytes;
            render_block(&warp);
            (bytes == 3 ? kernels->warp_copy_4_to_3 : kernels->warp_copy_4_to_4)(
                warp.workspace->tile, warp.pixels, 4 * WARP_TILE, row_stride, block.width,
                block.height, swaps);
        }
    }
    return LDRNET_OK;
}
