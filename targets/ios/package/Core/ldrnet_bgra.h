#include <stddef.h>
#include <stdint.h>

/* Copies the `rgb` of ldrnet_prepare_frame into the BGRA pixels that Core ML takes, from right to
 * left if `is_mirrored`. This is in C because a debug build of Swift would take milliseconds. */
static inline void ldrnet_copy_to_bgra(const uint8_t *rgb, void *bgra, size_t row_bytes, size_t width,
                                       size_t height, int is_mirrored) {
    for (size_t y = 0; y < height; y++) {
        uint8_t *row = (uint8_t *)bgra + y * row_bytes;
        for (size_t x = 0; x < width; x++, rgb += 3) {
            uint8_t *pixel = row + 4 * (is_mirrored ? width - 1 - x : x);
            pixel[0] = rgb[2], pixel[1] = rgb[1], pixel[2] = rgb[0], pixel[3] = 255;
        }
    }
}
