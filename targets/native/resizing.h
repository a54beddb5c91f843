/* What the two ways of resizing share. Only one of sampling.h and filtering.h is compiled.
 *
 * Either defines `struct resizer`; `begin_resizing`, which is called once for a frame; and
 * `resized_line`, which writes one line of RGB: a row if LINES_FOLLOW_ROWS, or else a column.
 * `step` is 1 or -1, and tells it which lines it will be asked for next. */

/* Kernels work on whole vectors and blocks, and so run over the ends of lines and of the input. */
enum {
    WIDTH = LDRNET_INPUT_WIDTH,
    HEIGHT = LDRNET_INPUT_HEIGHT,
    LONGEST = WIDTH > HEIGHT ? WIDTH : HEIGHT,
    WIDEST_VECTOR = 64,
    WIDEST_STRIP = WIDEST_VECTOR / 4,
    LINE_BYTES = (3 * LONGEST / WIDEST_VECTOR + 3) * WIDEST_VECTOR,
};

/* A frame, and its size once it is resized but not yet turned. */
struct job {
    struct source source;
    int width, height;
};
