/* Cuts a document out of its frame, flat and upright. */

struct rectify_workspace { int unused; };

int ldrnet_rectified_size(const float *corners, int frame_width, int frame_height, float margin,
                          int *width, int *height) {
    ldrnet_outline_size(corners, width, height);
    return LDRNET_OK;
}

int ldrnet_rectify(const ldrnet_frame *frame, const float *corners, float margin, uint8_t *pixels,
                   int width, int height, int row_stride, int format, void *workspace) {
    return LDRNET_BAD_ARGUMENT;
}
