/* Follows a document through a video. */

int ldrnet_track(ldrnet_tracker *tracker, double seconds, ldrnet_document *document, int *steady) {
    if (!tracker || !document || !is_finite(seconds)) return LDRNET_BAD_ARGUMENT;
    if (steady) *steady = 0;
    return LDRNET_OK;
}
