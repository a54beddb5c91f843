"""Fitting a quadrilateral to an outline.

Each side is a line through the outline, and corners are where the lines meet. So a corner that is
rounded, under a finger or outside the frame is still found.
"""

import cv2
import numpy as np
import shapely

from ldrdeploy import geometry
from ldrdeploy.geometry import Points

_TOLERANCES = (0.04, 0.02, 0.01)
"""How far from a side its points may lie in each round, against the document's size."""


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
    for tolerance in _TOLERANCES:
        sides = zip(corners, np.roll(corners, -1, 0), strict=True)
        lines = np.array([_line(*side, edge, slack + tolerance * span) for side in sides])
        meetings = np.cross(np.roll(lines, 1, 0), lines)
        with np.errstate(all="ignore"):
            moved = meetings[:, :2] / meetings[:, 2:]
        if not (np.abs(moved - corners).max() < span / 2 and geometry.is_convex(moved)):
            break
        corners = moved
    return geometry.order_by_position(corners)


def _line(start: Points, end: Points, edge: Points, tolerance: float) -> Points:
    """The homogeneous line through the points near a side, or the side itself if they are few."""
    length = np.linalg.norm(end - start)
    x, y = (end - start) / length
    along, across = ((edge - start) @ [[x, -y], [y, x]]).T
    near = (np.abs(across) < tolerance) & (np.abs(along / length - 0.5) < 0.42)
    if near.sum() >= 4 and np.ptp(along[near]) > length / 5:
        line = cv2.fitLine(edge[near].astype(np.float32), cv2.DIST_HUBER, tolerance / 3, 0.01, 1e-3)
        direction, start = line.astype(float).reshape(2, 2)
        end = start + direction
    return np.cross([*start, 1], [*end, 1])
