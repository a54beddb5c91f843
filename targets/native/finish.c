/* The step after the model, which makes a document of its outputs. */

static int is_refinement(int refinement) { return (unsigned)refinement <= LDRNET_REFINE_OFF; }

/* Takes corners from fractions of the upright image to the pixels of the frame as it was given. */
static void place_in_frame(const ldrnet_frame *frame, float *corners) {
    for (float *corner = corners; corner < corners + 8; corner += 2) {
        for (int turned = 0; turned < frame->rotation; turned += 90) {
            const float x = corner[0];
            corner[0] = corner[1], corner[1] = 1 - x;
        }
        corner[0] *= (float)frame->width, corner[1] *= (float)frame->height;
    }
}

int ldrnet_finish(const ldrnet_frame *frame, int refinement, const float *outputs,
                  const float *scores, ldrnet_document *document, void *workspace) {
    if (!outputs || !document || !is_refinement(refinement)) return LDRNET_BAD_ARGUMENT;
    struct source source;
    const int status = open_source(&source, frame, workspace);
    if (status) return status;

#ifdef LDRNET_MASK_WIDTH
    (void)scores;
    struct mask_workspace *fitting = &((struct workspace *)workspace)->scratch.fitting;
    for (int number = 0; number < 8; number++) document->corners[number] = 0;
    document->class_index = fit_mask(outputs, document->corners, fitting);
    document->confidence = (float)document->class_index;
#else
    static const int head_widths[] = LDRNET_CLASS_HEAD_WIDTHS;
    if (!scores && head_widths[0]) return LDRNET_BAD_ARGUMENT;
    for (int number = 0; number < 8; number++) document->corners[number] = outputs[number];
    document->class_index = ldrnet_best_class(scores, head_widths[0]);
    document->confidence = (float)ldrnet_confidence(scores, head_widths[0]);
#endif
    document->present = document->class_index != 0;
    place_in_frame(frame, document->corners);

    for (int side = 0; side < 4; side++) document->certainty[side] = 0;
    const int refines = refinement == LDRNET_REFINE_DEFAULT ? LDRNET_REFINES_BY_DEFAULT
                                                            : refinement == LDRNET_REFINE_ON;
    if (!refines || !document->present || !corners_are_convex(document->corners)) return LDRNET_OK;
    return ldrnet_refine(frame, document->corners, document->certainty, workspace);
}
