"""YUV to RGB, in the integer arithmetic that the C library's frame entry points repeat."""

import numpy as np
from numpy.typing import NDArray

FRACTION_BITS = 5
"""The fraction bits of the sums. With more, a bright, pure blue would overflow int16."""
_STANDARDS = {
    "YUV_FULL": (0.299, 0.114, False),
    "YUV_VIDEO": (0.299, 0.114, True),
    "YUV_709_FULL": (0.2126, 0.0722, False),
    "YUV_709_VIDEO": (0.2126, 0.0722, True),
}


def matrices() -> dict[str, list[int]]:
    """For each format: Y of black, the gain of Y, then V to R, U to G, V to G and U to B."""
    return {name: _matrix(*definition) for name, definition in _STANDARDS.items()}


def to_rgb(yuv: NDArray[np.uint8], format: str) -> NDArray[np.uint8]:
    """Convert an array whose last axis holds Y, U and V. `format` is a key of `matrices()`."""
    black, gain, v_red, u_green, v_green, u_blue = matrices()[format]
    y, u, v = np.moveaxis(yuv - np.array([black, 128, 128], np.int32), -1, 0)

    def scaled(values: NDArray[np.int32], factor: int) -> NDArray[np.int32]:
        return (values * factor + (1 << 14)) >> 15

    u, v = u << 8, v << 8
    grey = scaled(y << 7, gain) + (1 << FRACTION_BITS - 1)
    tints = scaled(v, v_red), scaled(u, u_green) + scaled(v, v_green), scaled(u, u_blue)
    rgb = np.stack([(grey + tint) >> FRACTION_BITS for tint in tints], -1)
    return np.asarray(rgb.clip(0, 255), np.uint8)


def _matrix(red: float, blue: float, video: bool) -> list[int]:
    black, luma, chroma = (16, 255 / 219, 255 / 224) if video else (0, 1.0, 1.0)
    v_red, u_blue, green = 2 * (1 - red), 2 * (1 - blue), 1 - red - blue
    tints = v_red, -u_blue * blue / green, -v_red * red / green, u_blue
    luma_scale, chroma_scale = 2 ** (8 + FRACTION_BITS), 2 ** (7 + FRACTION_BITS)
    gains = [luma * luma_scale, *(tint * chroma * chroma_scale for tint in tints)]
    return [black, *map(round, gains)]
