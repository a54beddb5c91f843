/* The functions that join the core to the model. Only libraries that hold the model have them. */

int ldrnet_locate(const ldrnet_frame *frame, int refinement, ldrnet_document *document,
                  float *scores, void *memory) {
    struct workspace *workspace = memory;
    if (!document || !is_refinement(refinement)) return LDRNET_BAD_ARGUMENT;
    int status = fill_input(frame, workspace);
    if (status) return status;
#ifdef LDRNET_MASK_WIDTH
    float *outputs = workspace->mask[0];
    status = ldrnet_run_mask(workspace->rgb, outputs, &workspace->scratch);
#else
    float outputs[8], own_scores[LDRNET_SCORE_COUNT + 1];
    if (!scores) scores = own_scores;
    status = ldrnet_run(workspace->rgb, outputs, scores, &workspace->scratch);
#endif
    return status ? status : ldrnet_finish(frame, refinement, outputs, scores, document, workspace);
}

#ifdef LDRNET_MASK_WIDTH
int ldrnet_run_frame_mask(const ldrnet_frame *frame, float *mask, void *memory) {
    struct workspace *workspace = memory;
    int status = mask ? fill_input(frame, workspace) : LDRNET_BAD_ARGUMENT;
    if (!status) status = ldrnet_run_mask(workspace->rgb, workspace->mask[0], &workspace->scratch);
    return status ? status : ldrnet_turn_mask(workspace->mask[0], frame->rotation, mask);
}
#else
int ldrnet_run_frame(const ldrnet_frame *frame, float *corners, float *scores, void *workspace) {
    if (!corners) return LDRNET_BAD_ARGUMENT;
    ldrnet_document document;
    const int status = ldrnet_locate(frame, LDRNET_REFINE_DEFAULT, &document, scores, workspace);
    if (status) return status;
    for (int number = 0; number < 8; number++) corners[number] = document.corners[number];
    return LDRNET_OK;
}
#endif
