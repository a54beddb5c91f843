"""Turns the shapes of a label into one document's corners, in the upright image's pixels."""

from collections.abc import Sequence

import numpy as np
import shapely

from ldrdeploy import geometry
from ldrdeploy.core.errors import DataError
from ldrdeploy.data.fitting import fit_polygon
from ldrdeploy.data.images import stored_to_upright
from ldrdeploy.data.labels import Label, Notes, Shape
from ldrdeploy.geometry import Points, Size

_LARGEST_FRACTION = 4
"""Coordinates up to this are read as fractions.

A fraction can exceed 1, because corners may lie outside the frame, but no real document fits within
4 pixels of the origin.
"""


def document_shape(label: Label, notes: Notes) -> Shape | None:
    """The shape that is the document."""
    drawn = [shape for shape in label.shapes if shape.is_drawn]
    outlines = [shape for shape in drawn if not shape.box]
    if drawn and not outlines:
        raise DataError(
            f"{label.origin} has only a bounding box, which does not say where the corners are. "
            "Label the document with a polygon or four keypoints."
        )
    if len(outlines) > 1:
        notes.add("Where a frame has several shapes, the largest is the document", label.origin)
        return max(outlines, key=lambda shape: shapely.MultiPoint(shape.points).convex_hull.area)
    return outlines[0] if outlines else None


def in_fractions(shape: Shape) -> bool:
    return bool(np.abs(shape.points).max() <= _LARGEST_FRACTION)


def to_pixels(shape: Shape, label: Label, size: Size, orientation: int, notes: Notes) -> Points:
    """Convert a shape to the upright image's pixels.

    It may be in fractions, drawn on another size of the image, or drawn by a tool that ignored
    EXIF.
    """
    drawn_on = label.size or size
    fractions = shape.points if in_fractions(shape) else shape.points / drawn_on
    if drawn_on == size:
        if orientation != 1:
            notes.add("Labels are taken to be on images as EXIF turns them upright", label.origin)
        return fractions * size if in_fractions(shape) else shape.points
    sideways = _same_proportions(drawn_on[::-1], size)
    # A mask may have been stretched to the size that a model trains at.
    if _same_proportions(drawn_on, size) or (label.mask and not sideways):
        notes.add("Labels made on another size of the image were scaled", label.origin)
        return fractions * size
    if sideways and orientation > 4 and not label.mask:
        notes.add("Labels made without the image's EXIF rotation were turned", label.origin)
        return stored_to_upright(fractions, orientation) * size
    raise DataError(
        f"{label.origin} was made on an image of {drawn_on[0]}x{drawn_on[1]}, "
        f"but {label.image} is {size[0]}x{size[1]}."
    )


class RotationCheck:
    """Detects labels that were drawn on photos without their EXIF rotation of 90 degrees.

    One corner outside the frame proves nothing, since documents do leave the frame. But if width
    and height were swapped, many labels overshoot one side of the frame, and almost none the other.
    """

    def __init__(self) -> None:
        self._count = 0
        self._agreeing = 0
        self._contrary: list[Label] = []

    def add(self, shape: Shape, label: Label, size: Size, orientation: int) -> None:
        if orientation <= 4 or in_fractions(shape):
            return
        drawn_on = label.size or size
        self._count += 1
        self._agreeing += _fits_only(shape.points, drawn_on)
        if _fits_only(shape.points, drawn_on[::-1]):
            self._contrary.append(label)

    def finish(self) -> None:
        by_chance = min(self._count / 3, 2 + self._count / 20)
        if len(self._contrary) <= max(self._agreeing, by_chance):
            return
        first = self._contrary[0]
        remedy = (
            "The image size that the labels state has its width and height swapped; correct it."
            if first.size
            else "Label the upright images, or give the labelled size in the columns image_width "
            "and image_height."
        )
        raise DataError(
            f"{first.origin}: the corners fit {first.image} only if it is turned on its side, as "
            f"on {len(self._contrary)} of the {self._count} photos with an EXIF rotation. {remedy}"
        )


def _fits_only(points: Points, size: Size) -> bool:
    """Whether the points fit a frame of `size`, and clearly not the same frame on its side."""
    reach = points.max(0)
    return bool((reach <= size).all() and (reach > np.multiply(size[::-1], 1.1)).any())


def to_corners(points: Points, shape: Shape, label: Label, notes: Notes) -> tuple[Points, bool]:
    """Order the corners like tl, bl, br, tr, and say whether the first is known to be tl."""
    if len(points) != 4 or not geometry.is_convex(points):
        points = np.array(list(dict.fromkeys(map(tuple, points))))
        if len(points) > 4 and (fitted := fit_polygon(points)) is not None:
            notes.add("Corners were fitted to polygons of more than four points", label.origin)
            return fitted, False
        if len(points) != 4 or not geometry.is_convex(ring := geometry.order_by_position(points)):
            raise DataError(
                f"{label.origin}: the points {_text(points)} are not the corners of a convex "
                "quadrilateral, as those of a flat document are."
            )
        if not geometry.is_convex(points):
            notes.add("Corners whose order crossed itself were put in order", label.origin)
            return np.roll(ring, -int((ring == points[0]).all(1).argmax()), 0), False
    if geometry.signed_area(points) > 0:
        return points, shape.own_corners
    if shape.own_corners:
        notes.add("Corners that ran tl, tr, br, bl against their names were swapped", label.origin)
    return points[[0, 3, 2, 1]], shape.own_corners


def is_in_view(corners: Points, size: Size) -> bool:
    if ((corners > 0) & (corners < size)).all(1).any():
        return True
    return shapely.Polygon(corners).intersection(shapely.box(0, 0, *size)).area > 0


def _same_proportions(first: Sequence[int], second: Size) -> bool:
    return abs(first[0] * second[1] / (first[1] * second[0]) - 1) < 0.01


def _text(points: Points) -> str:
    return ", ".join(f"({x:g}, {y:g})" for x, y in points[:6])
