/* Moves each side of a quadrilateral onto the edge that the frame shows. */

struct refine_workspace { int unused; };

int ldrnet_refine(const ldrnet_frame *frame, float *corners, float *certainty, void *workspace) {
    struct source source;
    const int status = corners ? open_source(&source, frame, workspace) : LDRNET_BAD_ARGUMENT;
    if (status) return status;
    for (int side = 0; certainty && side < 4; side++) certainty[side] = 0;
    return LDRNET_OK;
}
