/* Lets frame_harness.c read the frame, and then rectifies it in place of preparing it. What to cut
 * out follows the frame on standard input. The status and the image are written. */
#define ldrnet_prepare_frame rectify_and_exit
#include "frame_harness.c"

int rectify_and_exit(const ldrnet_frame *frame, uint8_t *unused, void *workspace) {
    static struct { float corners[8], margin; int32_t width, height, row_stride, format, size; } cut;
    transfer(SYS_READ, &cut, sizeof cut);
    uint8_t *pixels = transfer(SYS_READ, guarded(cut.size), cut.size);
    uint8_t status = ldrnet_rectify(frame, cut.corners, cut.margin, pixels, cut.width, cut.height,
                                    cut.row_stride, cut.format, workspace);
    transfer(SYS_WRITE, &status, 1);
    transfer(SYS_WRITE, pixels, cut.size);
    return SYSTEM(SYS_EXIT_GROUP, 0);
}
