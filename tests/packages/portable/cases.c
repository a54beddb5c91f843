/* Takes frames through every function of the core. It compiles as C and as C++, against the file
 * that CORE names. */
#include CORE

#ifdef __cplusplus
using namespace wrapped;
extern "C" {
#endif

/* From hosted.c or bare.c. `reserve` gives aligned memory, and `take` fills some from the input. */
void *reserve(size_t bytes);
void *take(size_t bytes);
void give(const void *data, size_t bytes);

struct request {
    int32_t format, width, height, rotation, frame_bytes, output_count, image_format;
    struct { int32_t start, size, row_stride, pixel_stride; } planes[3];
    float scores[2], corners[8];
};

static void report(int status) { give(&status, sizeof status); }

static void run_case(const struct request *request, void *workspace, ldrnet_tracker *tracker, int number) {
    const uint8_t *bytes = (const uint8_t *)take(request->frame_bytes);
    const float *outputs = (const float *)take(4 * request->output_count);
    ldrnet_frame frame;
    frame.format = request->format, frame.rotation = request->rotation;
    frame.width = request->width, frame.height = request->height;
    for (int plane = 0; plane < 3; plane++) {
        frame.planes[plane].data = bytes + request->planes[plane].start;
        frame.planes[plane].size = request->planes[plane].size;
        frame.planes[plane].row_stride = request->planes[plane].row_stride;
        frame.planes[plane].pixel_stride = request->planes[plane].pixel_stride;
    }
    enum { RGB_BYTES = 3 * 32 * 24 };
    uint8_t *rgb = (uint8_t *)reserve(RGB_BYTES);
    report(ldrnet_prepare_frame(&frame, rgb, workspace));
    give(rgb, RGB_BYTES);

    ldrnet_document document;
    report(ldrnet_finish(&frame, LDRNET_REFINE_ON, outputs, request->scores, &document, workspace));
    give(&document, sizeof document);
    if (document.certainty[0] > 0) give("refined", 7);
    int steady = 0;
    for (int tick = 0; tick < 20; tick++) {
        ldrnet_document seen = document;
        seen.corners[tick % 8] += 0.25f;
        report(ldrnet_track(tracker, (20 * number + tick) / 32.0, &seen, &steady));
        give(&seen, sizeof seen), report(steady);
    }

    double facts[11] = {ldrnet_angle(request->corners), ldrnet_distance(request->corners, document.corners)};
    report(ldrnet_homography(request->corners, 100, 140, facts + 2));
    give(facts, sizeof facts);

    int width = 1, height = 1;
    report(ldrnet_rectified_size(request->corners, frame.width, frame.height, 0.125f, &width, &height));
    for (int shrinking = 1; shrinking < 8; shrinking += 4) {
        const int columns = width / shrinking + 1, rows = height / shrinking + 1;
        const int row_bytes = columns * (request->image_format < LDRNET_RGBA ? 3 : 4);
        uint8_t *image = (uint8_t *)reserve(row_bytes * rows);
        const int status = ldrnet_rectify(&frame, request->corners, 0.125f, image, columns, rows,
                                          row_bytes, request->image_format, workspace);
        report(status);
        if (!status) give("rectified", 9), give(image, row_bytes * rows);
    }
}

void run_cases(void) {
    static ldrnet_tracker tracker;
    void *workspace = reserve(ldrnet_frame_workspace_bytes());
    const int count = *(const int32_t *)take(4);
    for (int number = 0; number < count; number++)
        run_case((const struct request *)take(sizeof(struct request)), workspace, &tracker, number);
}

#ifdef __cplusplus
}
#endif
