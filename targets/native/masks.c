/* Fits a quadrilateral to a mask model's output. */

struct mask_workspace { int unused; };

static int fit_mask(const float *mask, float *corners, struct mask_workspace *workspace) {
    (void)mask, (void)corners, (void)workspace;
    return 0;
}

int ldrnet_turn_mask(const float *upright, int rotation, float *mask) {
    enum { COLUMNS = LDRNET_MASK_WIDTH, ROWS = LDRNET_MASK_HEIGHT };
    /* For each quarter turn: where the upright mask's first cell goes, its next column and row. */
    static const struct { int first, right, down; } turns[] = {
        {0, 1, COLUMNS},
        {(COLUMNS - 1) * ROWS, -ROWS, 1},
        {COLUMNS * ROWS - 1, -1, -COLUMNS},
        {ROWS - 1, ROWS, -1},
    };
    if (!upright || !mask) return LDRNET_BAD_ARGUMENT;
    if (!is_rotation(rotation)) return LDRNET_BAD_ROTATION;
    const int turn = rotation / 90;
    for (int y = 0; y < ROWS; y++)
        for (int x = 0, at = turns[turn].first + y * turns[turn].down; x < COLUMNS; x++)
            mask[at + x * turns[turn].right] = upright[y * COLUMNS + x];
    return LDRNET_OK;
}
