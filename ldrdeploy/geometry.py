"""Quadrilaterals: homographies, the Jaccard index and corner order.

A quadrilateral is a (4, 2) array of x, y in the order tl, bl, br, tr, with y growing downwards.
Leading axes count frames. Coordinates are continuous: a W x H image spans (0, 0) to (W, H).
"""

from collections.abc import Sequence
from itertools import permutations

import numpy as np
import shapely
from numpy.typing import ArrayLike, NDArray

Points = NDArray[np.float64]
Size = tuple[int, int]
"""Width, height."""

CORNER_NAMES = ("tl", "bl", "br", "tr")
UNIT_SQUARE: Points = np.array([[0.0, 0.0], [0.0, 1.0], [1.0, 1.0], [1.0, 0.0]])
ORDERS = np.array(list(permutations(range(4))))
"""Every order of four corners, the unchanged one first."""


def stack(quads: Sequence[ArrayLike | None]) -> Points:
    """One (frames, 4, 2) array, in which a frame without a document is all NaN."""
    return np.array([_quads(quad) for quad in quads]).reshape(-1, 4, 2)


def jaccard(truth: ArrayLike | None, prediction: ArrayLike | None) -> NDArray[np.float64]:
    """SmartDoc's Jaccard index: the polygons' IoU in the plane where `truth` is a rectangle.

    None, or all NaN, means "no document": that scores 1 on both sides, and 0 on one side. A
    prediction that crosses itself scores 0. Pixels and fractions give the same result.
    """
    true, predicted = np.broadcast_arrays(_quads(truth), _quads(prediction))
    with np.errstate(all="ignore"):
        flattened = transform(_adjugate(_from_unit_square(true)), predicted)
    scores = np.array(np.isnan(true).all((-2, -1)) & np.isnan(predicted).all((-2, -1)), float)
    scorable = np.isfinite(flattened).all((-2, -1))
    scores[scorable] = _overlap_with_unit_square(flattened[scorable])
    return scores


def homography(source: ArrayLike, target: ArrayLike) -> Points:
    """The 3x3 matrix that takes one convex quadrilateral to another.

    It acts on columns (x, y, 1), and is scaled so that the first corner's third coordinate is 1.
    """
    start = _quads(source)
    matrix = _from_unit_square(_quads(target)) @ _adjugate(_from_unit_square(start))
    depth = (matrix[..., 2, :2] * start[..., 0, :]).sum(-1) + matrix[..., 2, 2]
    return matrix / depth[..., None, None]


def transform(matrix: ArrayLike, points: ArrayLike) -> Points:
    """Map (..., n, 2) points through a homography."""
    columns = np.asarray(matrix, float).swapaxes(-1, -2)
    mapped = np.asarray(points, float) @ columns[..., :2, :] + columns[..., 2:, :]
    return mapped[..., :2] / mapped[..., 2:]


def signed_area(quads: ArrayLike) -> NDArray[np.float64]:
    """The area: positive for tl, bl, br, tr, and negative for that order's mirror image."""
    corners = _quads(quads)
    diagonals = corners[..., 2:, :] - corners[..., :2, :]
    return _cross(diagonals[..., 1, :], diagonals[..., 0, :]) / 2


def is_convex(quads: ArrayLike) -> NDArray[np.bool_]:
    """Whether the outline turns the same way at all four corners."""
    corners = _quads(quads)
    edges = np.roll(corners, -1, -2) - corners
    bends = _cross(edges, np.roll(edges, -1, -2))
    return np.asarray((bends > 0).all(-1) | (bends < 0).all(-1))


def order_by_position(quad: ArrayLike) -> Points:
    """Four points in any order, as the image's own tl, bl, br, tr."""
    corners = _quads(quad)
    offsets = corners - corners.mean(0)
    ring = corners[np.argsort(-np.arctan2(offsets[:, 1], offsets[:, 0]))]
    return np.roll(ring, -int(ring.sum(1).argmin()), 0)


def turns(truth: ArrayLike, prediction: ArrayLike) -> NDArray[np.intp]:
    """The k, 0 to 3, for which `np.roll(truth, -k, -2)` lies nearest to `prediction`.

    It is 0 where both start at the same corner, and 2 where one is upside down.
    """
    true, predicted = _quads(truth), _quads(prediction)
    errors = [((np.roll(true, -k, -2) - predicted) ** 2).sum((-2, -1)) for k in range(4)]
    return np.argmin(errors, 0)


def nearest_orders(truth: Points, corners: Points) -> NDArray[np.intp]:
    """For each frame, the index of the order for which `corners[order]` is nearest to `truth`."""
    gaps = ((truth[:, :, None] - corners[:, None]) ** 2).sum(-1)
    return gaps[:, np.arange(4), ORDERS].sum(-1).argmin(1)


def paired(truth: Points, corners: Points) -> Points:
    """Each frame's corners, in the order that suits its truth best."""
    return np.take_along_axis(corners, ORDERS[nearest_orders(truth, corners)][..., None], 1)


def _quads(quads: ArrayLike | None) -> Points:
    """Accept None, and a model's eight numbers in a row."""
    if quads is None:
        return np.full((4, 2), np.nan)
    corners = np.asarray(quads, float)
    return corners.reshape(*corners.shape[:-1], 4, 2) if corners.shape[-1] == 8 else corners


def _cross(first: Points, second: Points) -> NDArray[np.float64]:
    return first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0]


def _from_unit_square(quads: Points) -> Points:
    """The homography from the unit square, in closed form so that no frame can fail the rest."""
    tl, bl, br, tr = np.moveaxis(np.concatenate([quads, np.ones_like(quads[..., :1])], -1), -2, 0)
    # Weights for which across * tr + down * bl - origin * tl is a multiple of br.
    across = (np.cross(tl, bl) * br).sum(-1, keepdims=True)
    down = (np.cross(tr, tl) * br).sum(-1, keepdims=True)
    origin = (np.cross(tr, bl) * br).sum(-1, keepdims=True)
    return np.stack([across * tr - origin * tl, down * bl - origin * tl, origin * tl], -1)


def _adjugate(matrix: Points) -> Points:
    """The inverse up to scale, which is all that a homography needs."""
    first, second, third = np.moveaxis(matrix, -1, 0)
    return np.stack([np.cross(second, third), np.cross(third, first), np.cross(first, second)], -2)


def _overlap_with_unit_square(quads: Points) -> NDArray[np.float64]:
    polygons = np.asarray(shapely.polygons(quads))
    simple = shapely.is_valid(polygons)
    common = shapely.area(shapely.intersection(polygons[simple], shapely.box(0, 0, 1, 1)))
    scores = np.zeros(len(quads))
    scores[simple] = common / (1 + shapely.area(polygons[simple]) - common)
    return scores.clip(0, 1)
