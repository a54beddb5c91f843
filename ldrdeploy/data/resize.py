"""The one resize that calibration, evaluation, `locate` and the frame entry points share.

It is bilinear with two taps, half-pixel centres and no antialiasing, in integers that fit 16-bit
lanes. On the upright image, rows are blended first and rounded to bytes, and then columns:

    blend(a, b, weight) = (a * (128 - weight) + b * weight + 64) >> 7
"""

from typing import Literal, NamedTuple, get_args

import cv2
import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray
from PIL import Image

from ldrdeploy.errors import InputError
from ldrdeploy.geometry import Size

WEIGHT_BITS = 7
ONE = 1 << WEIGHT_BITS

Method = Literal["bilinear", "nearest", "area", "bicubic", "pillow-bilinear", "pillow-bicubic"]
METHODS: tuple[str, ...] = get_args(Method)

_OPENCV = {"nearest": cv2.INTER_NEAREST_EXACT, "area": cv2.INTER_AREA, "bicubic": cv2.INTER_CUBIC}
_PILLOW = {"pillow-bilinear": Image.Resampling.BILINEAR, "pillow-bicubic": Image.Resampling.BICUBIC}


class Taps(NamedTuple):
    """Along one axis, output[i] = blend(input[first[i]], input[second[i]], weight[i])."""

    first: NDArray[np.int64]
    second: NDArray[np.int64]
    weight: NDArray[np.uint16]


def taps(source: int, target: int) -> Taps:
    """The table that takes an axis of `source` pixels to `target` pixels. Weights are below 128."""
    centres = ((2 * np.arange(target) + 1) * source * ONE + target) // (2 * target)
    positions = np.clip(centres - ONE // 2, 0, (source - 1) * ONE)
    first = positions >> WEIGHT_BITS
    return Taps(first, np.minimum(first + 1, source - 1), (positions % ONE).astype(np.uint16))


def blend(
    first: NDArray[np.uint8], second: NDArray[np.uint8], weight: NDArray[np.uint16]
) -> NDArray[np.uint8]:
    return ((first * (ONE - weight) + second * weight + ONE // 2) >> WEIGHT_BITS).astype(np.uint8)


def resize(rgb: NDArray[np.uint8], size: Size, method: str = "bilinear") -> NDArray[np.uint8]:
    """Stretch a (height, width, channels) image to `size`, into a contiguous array."""
    if method == "bilinear":
        return _bilinear(rgb, size)
    if method in _OPENCV:
        return np.asarray(cv2.resize(rgb, size, interpolation=_OPENCV[method]), np.uint8)
    if method in _PILLOW:
        return np.array(Image.fromarray(rgb).resize(size, _PILLOW[method]))
    raise InputError(f"--resize {method} is not one of {', '.join(METHODS)}.")


def _bilinear(image: NDArray[np.uint8], size: Size) -> NDArray[np.uint8]:
    width, height = size
    rows, columns = taps(image.shape[0], height), taps(image.shape[1], width)
    pixels = _gather(image, np.concatenate(rows[:2]), np.concatenate(columns[:2]))
    above, below = pixels.reshape(2, height, -1)
    left, right = np.split(blend(above, below, rows.weight[:, None]), 2, 1)
    return blend(left, right, columns.weight.repeat(image.shape[2])).reshape(height, width, -1)


def _gather(
    image: NDArray[np.uint8], rows: NDArray[np.int64], columns: NDArray[np.int64]
) -> NDArray[np.uint8]:
    """The pixels at `rows` by `columns`.

    Numpy copies a view that is turned, or has its channels reversed or cut, a byte at a time. So
    the rows are copied whole as they lie in memory, and the bytes are picked from those.
    """
    (height, width, channels), (down, across, deep) = image.shape, image.strides
    if abs(down) < abs(across):
        return np.asarray(cv2.transpose(_gather(image.swapaxes(0, 1), columns, rows)), np.uint8)
    if abs(deep) > 1:
        return image[rows[:, None], columns]
    offsets = np.arange(width)[:, None] * across + np.arange(channels) * deep
    lowest = image[:, :: -1 if across < 0 else 1, :: deep or 1]
    lines = as_strided(lowest, (height, np.ptp(offsets) + 1), (down, 1), writeable=False)
    picked = lines[rows].take(offsets[columns].ravel() - offsets.min(), 1)
    return picked.reshape(len(rows), len(columns), channels)
