"""The resize methods that calibration, evaluation, `locate` and the frame entry points share.

Each is defined here in integers, with half-pixel centres. The shipped code gives the same bytes.

`bilinear` has two taps and no antialiasing, and fits 16-bit lanes. On the upright image, rows are
blended first and rounded to bytes, and then columns. `nearest` is the same with a weight of 0.

    blend(a, b, weight) = (a * (128 - weight) + b * weight + 64) >> 7

The other methods are the `FILTERS`, whose weights along each axis add up to 2048. Their sums fit 32
bits and are rounded only once, so the two axes can be filtered in either order.

    result = clip((sum(row_weight * column_weight * pixel) + 2**21) >> 22, 0, 255)
"""

from typing import Any, Literal, NamedTuple, get_args

import cv2
import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from ldrdeploy.core.errors import InputError
from ldrdeploy.geometry import Size

WEIGHT_BITS = 7
ONE = 1 << WEIGHT_BITS
FILTER_BITS = 11
"""A filter's weights along one axis add up to 2**11."""
DISTANCE_BITS = 12
"""A filter's curve is evaluated at multiples of 2**-12."""
_CURVE_ONE = 1 << 14
_BLOCK_LINES = 32
"""How many lines are converted to floats at a time: few enough to stay in the processor's cache."""

Method = Literal["bilinear", "nearest", "area", "bicubic", "pillow-bilinear", "pillow-bicubic"]
METHODS: tuple[str, ...] = get_args(Method)


class Filter(NamedTuple):
    """How much a source pixel counts, by its distance from the centre of a result pixel."""

    curve: tuple[tuple[int, ...], ...]
    """One cubic for distances from 0 to 1, the next for 1 to 2, each with its highest power first.

    Without a curve, a source pixel counts by how much of it the result pixel covers.
    """
    antialiases: bool
    """Whether the curve widens as the image shrinks, and leaves out pixels beyond the edges.

    Otherwise distances are in source pixels, and the pixels at the edges are repeated.
    """


def _curve(*cubics: tuple[float, ...]) -> tuple[tuple[int, ...], ...]:
    return tuple(tuple(round(term * _CURVE_ONE) for term in cubic) for cubic in cubics)


def _keys(slope: float) -> tuple[tuple[int, ...], ...]:
    """Keys's cubic convolution kernel, with this slope at a distance of 1."""
    return _curve((slope + 2, -slope - 3, 0, 1), (slope, -5 * slope, 8 * slope, -4 * slope))


FILTERS = {
    "area": Filter((), antialiases=True),
    "bicubic": Filter(_keys(-0.75), antialiases=False),
    "pillow-bilinear": Filter(_curve((0, 0, -1, 1)), antialiases=True),
    "pillow-bicubic": Filter(_keys(-0.5), antialiases=True),
}


class Taps(NamedTuple):
    """Along one axis, output[i] = blend(input[first[i]], input[second[i]], weight[i])."""

    first: NDArray[np.int64]
    second: NDArray[np.int64]
    weight: NDArray[np.uint16]


def check_method(method: str) -> None:
    if method not in METHODS:
        raise InputError(f"--resize {method} is not one of {', '.join(METHODS)}.")


def resize(rgb: NDArray[np.uint8], size: Size, method: str = "bilinear") -> NDArray[np.uint8]:
    """Stretch a (height, width, channels) image to `size`, into a contiguous array."""
    check_method(method)
    if method in FILTERS:
        return _filtered(rgb, size, FILTERS[method])
    if method == "nearest":
        rows, columns = nearest(rgb.shape[0], size[1]), nearest(rgb.shape[1], size[0])
        return np.ascontiguousarray(_gather(rgb, rows, columns))
    return _bilinear(rgb, size)


def nearest(source: int, target: int) -> NDArray[np.int64]:
    """Along an axis, the source pixel that holds the centre of each result pixel."""
    return (2 * np.arange(target) + 1) * source // (2 * target)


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


def filter_weights(source: int, target: int, filter: Filter, enlarged: bool) -> NDArray[np.int16]:
    """The (target, source) matrix that filters one axis. Each of its rows adds up to 2048.

    If the image is `enlarged` along either axis, `area` has only two taps along both, as OpenCV's
    has: the second pixel takes the weights of those after it.

    To keep positions integers, a source pixel is 2 * target units long, and a result pixel 2 *
    source.
    """
    unit = 2 * (max(source, target) if filter.antialiases else target)
    reach = unit * len(filter.curve) if filter.curve else source + target
    results = np.arange(target)[:, None]
    centres = (2 * results + 1) * source
    pixels = (centres - reach + target) // (2 * target) + np.arange(reach // target + 1)
    distances = np.abs((2 * pixels + 1) * target - centres)
    counted = distances < reach
    if filter.antialiases:
        counted &= (pixels >= 0) & (pixels < source)

    if filter.curve:
        steps = (distances * counted << DISTANCE_BITS) // unit
        shares = np.zeros_like(steps)
        for terms in np.transpose(filter.curve):
            shares = (shares * steps >> DISTANCE_BITS) + terms[steps >> DISTANCE_BITS]
    else:
        shares = np.minimum(reach - distances, 2 * min(source, target))

    # Rounding the running total, and not each weight, keeps the weights' sum exact.
    running = np.cumsum(shares * counted, axis=1)
    total = running[:, -1:]
    rounded = ((running << FILTER_BITS + 1) + total) // (2 * total)
    matrix = np.zeros((target, source), np.int16)
    weights = np.diff(rounded, prepend=0).astype(np.int16)
    if enlarged and not filter.curve:
        pixels = np.minimum(pixels, pixels[:, :1] + 1)
    np.add.at(matrix, (results, pixels.clip(0, source - 1)), weights)
    return matrix


def _filtered(image: NDArray[np.uint8], size: Size, filter: Filter) -> NDArray[np.uint8]:
    """Apply a filter with float matrix products, which are fast and here also exact.

    The sums of the first pass are integers that fit float32, and those of the second fit float64.
    """
    if abs(image.strides[0]) < abs(image.strides[1]):
        lying = _filtered(image.swapaxes(0, 1), (size[1], size[0]), filter)
        return np.ascontiguousarray(lying.swapaxes(0, 1))
    lines, offsets = _in_memory(image if abs(image.strides[2]) <= 1 else image.copy())
    (height, width, channels), (new_width, new_height) = image.shape, size
    enlarged = width < new_width or height < new_height
    down = filter_weights(height, new_height, filter, enlarged)
    across = filter_weights(width, new_width, filter, enlarged)
    rows = _banded_product(down, lines, np.float32)
    columns = np.asarray(cv2.transpose(rows))[offsets].reshape(width, -1)
    sums = _banded_product(across, columns, np.float64)
    rounded = (sums.astype(np.int32) + (1 << 2 * FILTER_BITS - 1)) >> 2 * FILTER_BITS
    upright = rounded.clip(0, 255).reshape(new_width, channels, new_height).transpose(2, 0, 1)
    return np.ascontiguousarray(upright, np.uint8)


def _banded_product(
    weights: NDArray[np.int16], lines: NDArray[Any], dtype: type[np.floating]
) -> NDArray[np.floating]:
    """`weights @ lines`, skipping the zeros that most of `weights` consists of."""
    product = np.zeros((len(weights), lines.shape[1]), dtype)
    needed = np.flatnonzero(weights.any(axis=0))
    for start in range(0, len(needed), _BLOCK_LINES):
        block = needed[start : start + _BLOCK_LINES]
        results = np.flatnonzero(weights[:, block[0] : block[-1] + 1].any(axis=1))
        band = slice(results[0], results[-1] + 1)
        product[band] += weights[band, block].astype(dtype) @ lines[block].astype(dtype)
    return product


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
    """The pixels at `rows` by `columns`."""
    down, across, deep = image.strides
    if abs(down) < abs(across):
        turned = cv2.transpose(_gather(image.swapaxes(0, 1), columns, rows))
        return np.asarray(turned, np.uint8).reshape(len(rows), len(columns), -1)
    if abs(deep) > 1:
        return image[rows[:, None], columns]
    lines, offsets = _in_memory(image)
    return lines[rows].take(offsets[columns].ravel(), 1).reshape(len(rows), len(columns), -1)


def _in_memory(image: NDArray[np.uint8]) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """Each row's bytes as they lie in memory, and where in them each (column, channel) is.

    Numpy copies a view that is turned, or has its channels reversed or cut, a byte at a time. It is
    far faster to work on whole rows, and to pick the bytes afterwards.
    """
    (height, width, channels), (down, across, deep) = image.shape, image.strides
    offsets = np.arange(width)[:, None] * across + np.arange(channels) * deep
    lowest = image[:, :: -1 if across < 0 else 1, :: deep or 1]
    lines = as_strided(lowest, (height, np.ptp(offsets) + 1), (down, 1), writeable=False)
    return lines, offsets - offsets.min()
