"""Whether two frames show the same picture, or the same scene a moment apart.

Each frame is reduced to a `Signature` with two parts:

- The **layout** is the mean colour of each of 8x8 cells. It finds the frames worth comparing.
- The **detail** tells where fine texture, such as print or wood grain, rises and falls. It leaves
  out the edges of large shapes, ruled lines and sensor noise, which separate pages from one
  scanner have in common. What remains agrees only where the same surface is seen again.

A signature holds no brightness within a cell, and nothing finer than about a thirtieth of the
frame. No text or face can be made out in one, so a release may store signatures.
"""

from enum import IntEnum
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

CELLS = 8
SIDE = 128
"""Frames are compared at this width and height, whatever their own."""
COPY_TOLERANCE = 5
"""The most by which saving a picture again changes a cell of its layout, in grey levels."""
_CELL = SIDE // CELLS

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_BLUR = 1.5
_SMALLEST_DETAIL = 0.35
"""The faintest detail that counts, in grey levels. Rounding and JPEG artefacts are fainter."""
_NOISE_MARGIN = 2.2
"""Detail has to exceed this many standard deviations of the noise."""
_EDGE_MARGIN = 0.04
"""Beside an edge, detail has to exceed this share of the edge's contrast."""

_FARTHEST_MOVE = 32
"""How far a scene may move between two frames, in pixels of `SIDE`."""
_LOCAL_MOVE = 6
"""How much further each cell may move, which allows for turning, zoom and perspective."""
_DETAILED = 0.15
"""A cell can be compared if this share of its pixels has detail."""
_ENOUGH_CELLS = 6
"""With fewer cells to compare, a frame counts as blank."""
_LEAST_OVERLAP = 0.12
"""Frames are unrelated if their detail correlates less than this at every offset."""
_AGREEMENT = 0.5
"""The correlation above which a cell shows the same detail in both frames."""
_MAY_DIFFER = (0.1, 0.2, 0.3)
"""The share of cells that may differ within one scene, after a move of 0, 1, or more pixels.

A moving camera blurs some cells and changes reflections. If the camera has not moved, cells that
differ mean that another document has been put down.
"""


class Likeness(IntEnum):
    DIFFERENT = 0
    SAME_SCENE = 1
    SAME_PICTURE = 2


class Signature(NamedTuple):
    layout: NDArray[np.uint8]
    """(CELLS, CELLS, 3)."""
    detail: NDArray[np.uint8]
    """Two planes of packed bits: where the texture rises, and where it falls."""


def sign(rgb: NDArray[np.uint8]) -> Signature:
    """The signature of an upright frame of any size."""
    small = cv2.resize(rgb, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    layout = cv2.resize(small, (CELLS, CELLS), interpolation=cv2.INTER_AREA)
    grey = cv2.cvtColor(small, cv2.COLOR_RGB2GRAY)
    # A median keeps large shapes with their edges, so subtracting it leaves only the texture.
    shapes = cv2.medianBlur(grey, 9)
    detail = _crossings(grey.astype(np.float32) - shapes)
    edges = cv2.morphologyEx(shapes, cv2.MORPH_GRADIENT, np.ones((9, 9), np.uint8))
    least = max(_SMALLEST_DETAIL, _NOISE_MARGIN * _noise(rgb)) + _EDGE_MARGIN * edges
    return Signature(np.asarray(layout, np.uint8), np.packbits([detail > least, detail < -least]))


def _crossings(image: NDArray[np.floating]) -> NDArray[np.float32]:
    """A filter that responds to texture but not to straight lines.

    It is the mixed second derivative, in axes that are rotated to follow the lines nearby.

    The direction of the lines comes from the structure tensor. Where none stands out, the axes
    stay level and upright.
    """
    blurred = cv2.GaussianBlur(image, (0, 0), _BLUR)
    x, y, xx, yy, xy = (
        cv2.Sobel(blurred, cv2.CV_32F, *orders)
        for orders in ((1, 0), (0, 1), (2, 0), (0, 2), (1, 1))
    )
    level, slanted, strength = (
        cv2.blur(product, (_CELL + 1, _CELL + 1))
        for product in (x * x - y * y, 2 * x * y, x * x + y * y)
    )
    # Twice the lines' angle to the nearest axis, scaled down where they are faint.
    angle = np.arctan2(slanted * np.sign(level), np.abs(level))
    angle *= np.minimum(2 * np.hypot(level, slanted) / (strength + 1e-3), 1)
    return np.asarray(xy * np.cos(angle) + (yy - xx) / 2 * np.sin(angle), np.float32)


def _noise(rgb: NDArray[np.uint8]) -> float:
    """The standard deviation that sensor noise alone would give the frame's detail."""
    height, width = rgb.shape[:2]
    if min(height, width) < 2:
        return 0.0
    step = max(2, min(height, width) // 32)
    top_left, top_right, bottom_left, bottom_right = (
        rgb[y : height - 1 + y : step, x : width - 1 + x : step] @ _LUMA
        for y in (0, 1)
        for x in (0, 1)
    )
    differences = np.abs(top_left - top_right - bottom_left + bottom_right) / 2
    # The lower quartile of the differences comes from flat parts of the frame. For Gaussian noise
    # it equals 0.32 standard deviations.
    per_pixel = np.quantile(differences, 0.25) / 0.32
    # Shrinking averages the noise, and the derivative's filter passes about 0.16 of what is left.
    return float(0.16 * per_pixel * min(SIDE / np.sqrt(height * width), 2))


def compare(first: Signature, second: Signature) -> Likeness:
    differences = np.abs(first.layout.astype(int) - second.layout)
    same_colours = differences.mean() <= 2 and differences.max() <= 16
    ours, theirs = _unpack(first), _unpack(second)
    if min(_detailed(ours).sum(), _detailed(theirs).sum()) < _ENOUGH_CELLS and not same_colours:
        return Likeness.DIFFERENT
    agree, moved = _agreeing_cells(ours, theirs)
    all_but_one = (~agree).sum() <= 1
    if len(agree) < _ENOUGH_CELLS:
        # Nearly blank frames are told apart by their colours, and by the little detail they have.
        same_scene = same_colours and all_but_one
    else:
        may_differ = _MAY_DIFFER[min(moved, len(_MAY_DIFFER) - 1)]
        same_scene = all_but_one or np.mean(~agree) <= may_differ
    if not same_scene:
        return Likeness.DIFFERENT
    unchanged = differences.mean() <= 1.5 and differences.max() <= COPY_TOLERANCE
    return Likeness.SAME_PICTURE if unchanged and all_but_one else Likeness.SAME_SCENE


def _unpack(signature: Signature) -> NDArray[np.float32]:
    rises, falls = np.unpackbits(signature.detail).reshape(2, SIDE, SIDE).astype(np.float32)
    return rises - falls


def _cells(image: NDArray[np.float32]) -> NDArray[np.float32]:
    """The sum over each cell."""
    return image.reshape(CELLS, _CELL, CELLS, _CELL).sum((1, 3))


def _detailed(detail: NDArray[np.float32]) -> NDArray[np.bool_]:
    return _cells(np.abs(detail)) >= _DETAILED * _CELL**2


def _agreeing_cells(
    ours: NDArray[np.float32], theirs: NDArray[np.float32]
) -> tuple[NDArray[np.bool_], int]:
    """Lay the two frames over each other, and compare the cells in which both have detail.

    Returns whether each of those cells agrees, and by how many pixels the scene has moved.
    """
    overlaps = cv2.matchTemplate(np.pad(theirs, _FARTHEST_MOVE), ours, cv2.TM_CCORR)
    _, overlap, _, (x, y) = cv2.minMaxLoc(overlaps)
    moved = max(abs(x - _FARTHEST_MOVE), abs(y - _FARTHEST_MOVE))
    if overlap < _LEAST_OVERLAP * np.sqrt(np.abs(ours).sum() * np.abs(theirs).sum()):
        return np.zeros((_detailed(ours) & _detailed(theirs)).sum(), bool), moved
    side = SIDE + 2 * _LOCAL_MOVE
    aligned = np.pad(theirs, _FARTHEST_MOVE + _LOCAL_MOVE)[y : y + side, x : x + side]
    centre = aligned[_LOCAL_MOVE:-_LOCAL_MOVE, _LOCAL_MOVE:-_LOCAL_MOVE]
    compared = _detailed(ours) & _detailed(centre)
    return _cell_correlations(ours, aligned)[compared] >= _AGREEMENT, moved


def _cell_correlations(ours: NDArray[np.float32], aligned: NDArray[np.float32]) -> NDArray[Any]:
    """Each cell's correlation with `aligned`, which has a margin of `_LOCAL_MOVE` to search in."""
    from scipy.ndimage import maximum_filter, uniform_filter

    # Every second pixel is enough, since the detail is smooth.
    windows = sliding_window_view(aligned, (SIDE, SIDE))[..., ::2, ::2]
    moves, by_cell = windows.shape[:2], (CELLS, _CELL // 2, CELLS, _CELL // 2)
    windows, cells = windows.reshape(-1, *by_cell), ours[::2, ::2].reshape(by_cell)
    products = np.einsum("mycxd,ycxd->myx", windows, cells)
    energies = np.einsum("mycxd,mycxd->myx", windows, windows) * np.abs(cells).sum((1, 3))
    correlations = (products / np.sqrt(energies + 1)).reshape(*moves, CELLS, CELLS)
    # Among so many offsets, one may match by chance. So each cell takes the offset that is best for
    # it and its neighbours together.
    nearby = maximum_filter(correlations, (3, 3, 1, 1)).reshape(-1, CELLS, CELLS)
    chosen = uniform_filter(nearby, (1, 3, 3), mode="constant").argmax(0)
    return np.take_along_axis(nearby, chosen[None], 0)[0]
