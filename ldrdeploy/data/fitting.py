"""Fitting a quadrilateral to an outline.

Each side is a line through the outline, and corners are where the lines meet. So a corner that is
rounded, under a finger or outside the frame is still found.
"""

import cv2
import numpy as np
import shapely

from ldrdeploy import geometry
from ldrdeploy.geometry import Points

_REACHES = (0.25, 0.06)
"""For each round of fitting, how far from a side to look for points, relative to the document."""
_TOLERANCE = 0.006
"""How far from a line a point may be and still count as on it, relative to the document's size."""
_PAIRS = np.triu_indices(12, 3)
"""The pairs of twelve points along a side that are far enough apart to define a line."""


def fit_polygon(points: Points) -> Points | None:
    """The corners of an outline, ordered by position. None if it has no area."""
    ring = shapely.LinearRing(points)
    return fit_sides(points, shapely.get_coordinates(ring.segmentize(ring.length / 400)), slack=0.0)


def fit_sides(extent: Points, edge: Points, slack: float) -> Points | None:
    """Start from four sides of the convex hull of `extent`, and move them onto `edge`."""
    hull = cv2.convexHull(extent.astype(np.float32))
    if len(hull) < 4:
        return None
    start = cv2.approxPolyN(hull, 4, ensure_convex=True).reshape(-1, 2)
    corners = geometry.order_by_position(start)
    if len(corners) != 4 or not geometry.is_convex(corners):
        corners = geometry.order_by_position(cv2.boxPoints(cv2.minAreaRect(hull)))
    span = float(np.sqrt(geometry.signed_area(corners)))
    for reach in _REACHES:
        sides = zip(corners, np.roll(corners, -1, 0), strict=True)
        lines = np.array(
            [_line(*side, edge, reach * span, slack + _TOLERANCE * span) for side in sides]
        )
        meetings = np.cross(np.roll(lines, 1, 0), lines)
        with np.errstate(all="ignore"):
            moved = meetings[:, :2] / meetings[:, 2:]
        if not (np.abs(moved - corners).max() < span / 2 and geometry.is_convex(moved)):
            break
        corners = moved
    return geometry.order_by_position(corners)


def _line(start: Points, end: Points, edge: Points, reach: float, tolerance: float) -> Points:
    """Fit a line, in homogeneous coordinates, to the points near a side.

    With few, keep the side.
    """
    length = np.linalg.norm(end - start)
    x, y = (end - start) / length
    along, across = ((edge - start) @ [[x, -y], [y, x]]).T
    # Towards its ends the search narrows, to leave out the neighbouring sides.
    near = np.abs(across) < np.minimum(reach + tolerance, np.minimum(along, length - along))
    order = np.flatnonzero(near)[along[near].argsort()]
    if len(order) >= 4:
        along, across = along[order], across[order]
        first, second = np.linspace(0, len(order) - 1, 12).astype(int)[np.array(_PAIRS)][..., None]
        slopes = (across[second] - across[first]) / (along[second] - along[first] + 1e-9)
        misses = np.abs(across[first] + slopes * (along - along[first]) - across)
        best = np.minimum(misses, tolerance).sum(1).argmin()
        on_line = misses[best] < tolerance
        if abs(slopes[best, 0]) < 1 and np.ptp(along[on_line]) > length / 5:
            line = cv2.fitLine(edge[order[on_line]].astype(np.float32), cv2.DIST_L2, 0, 0, 0)
            direction, start = line.astype(float).reshape(2, 2)
            end = start + direction
    return np.cross([*start, 1], [*end, 1])
