"""The result of every format's reader: labels as written, before any image is opened."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ldrdeploy.core.errors import DataError
from ldrdeploy.geometry import CORNER_NAMES, Points, Size

_CORNER_SPELLINGS = {
    spelling: name
    for name, rows in (("t", ("t", "top", "upper", "u")), ("b", ("b", "bottom", "lower")))
    for name, columns in ((name + "l", ("l", "left")), (name + "r", ("r", "right")))
    for row in rows
    for column in columns
    for spelling in (row + column, column + row)
}


@dataclass(frozen=True, eq=False, slots=True)
class Shape:
    """An outline in pixels or fractions, in either direction."""

    points: Points
    name: str = ""
    """The kind of thing that it outlines."""
    own_corners: bool = False
    """Whether the format says that the points are tl, bl, br, tr."""
    box: bool = False
    """Whether it is only a bounding box, which says nothing of corners."""
    origin: str = ""
    """Where the shape is in its file, for formats that have a line for each shape."""

    @property
    def is_drawn(self) -> bool:
        """Equal points, such as all zeros, stand for "no document"."""
        return bool((self.points != self.points[:1]).any())


@dataclass(frozen=True, eq=False, slots=True)
class Dot:
    """A point that was placed on its own, and may be one corner of a document."""

    point: Points
    """The x and y, as an array of shape (1, 2)."""
    name: str
    group: object = None
    """Shared by the points of one document, where the labelling tool groups them."""


@dataclass(frozen=True, eq=False, slots=True)
class Label:
    """All that one label file says about one frame."""

    file: Path
    origin: str
    """The label's place, for messages: `labels.csv, line 14`."""
    image: str
    """The image or video as the label names it, perhaps without its extension."""
    shapes: Sequence[Shape] = ()
    """Empty where there is no document."""
    size: Size | None = None
    """The size of the image that was labelled."""
    position: int | None = None
    """The frame of a video, from 0."""
    clip: str = ""
    class_index: int | None = None
    mask: Path | None = None
    paths: Sequence[str] = ()
    """Where the exporter may have put the image, likeliest first. By default, at `image`."""
    may_be_deleted: bool = False
    """Whether a missing image only means that the frame was deleted in the labelling tool."""


class Notes:
    """Collects the assumptions and corrections made while reading.

    Each kind gives one sentence for the user, with its first case and the number of others.
    """

    def __init__(self) -> None:
        self._cases: dict[str, list[str]] = defaultdict(list)

    def add(self, finding: str, case: str) -> None:
        self._cases[finding].append(case)

    def sentences(self) -> tuple[str, ...]:
        return tuple(f"{finding} ({some(cases, 1)})." for finding, cases in self._cases.items())


def some(cases: Sequence[str], count: int = 3) -> str:
    more = f" and {len(cases) - count} more" if len(cases) > count else ""
    return "; ".join(cases[:count]) + more


def plain(name: object) -> str:
    """A name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", str(name).casefold())


def corner_name(name: object) -> str | None:
    """The short name of a corner, such as `tl` for `Top left`, or None for any other name."""
    return _CORNER_SPELLINGS.get(plain(name).replace("corner", ""))


def keypoints(points: Points, names: Sequence[object], kind: str, origin: str) -> Shape:
    """Four points, put in order if their names say which corner each is."""
    if len(points) != 4:
        raise DataError(f"{origin} has {len(points)} keypoints; a document needs its 4 corners.")
    corners = [corner_name(name) for name in names]
    if set(corners) != set(CORNER_NAMES):
        return Shape(points, kind)
    return Shape(points[[corners.index(name) for name in CORNER_NAMES]], kind, own_corners=True)


def with_dots(shapes: list[Shape], dots: Sequence[Dot], origin: str) -> list[Shape]:
    """Add the documents that were labelled as four separate points.

    If the points are named as corners, they are the document, and other shapes are ignored. If the
    frame also has an outline, groups that are not of four points are ignored as other landmarks.
    """
    groups: dict[object, list[Dot]] = defaultdict(list)
    for dot in dots:
        groups[dot.group if len(dots) > 4 else None].append(dot)
    outlined = not all(shape.box for shape in shapes)
    quads = [
        keypoints(np.concatenate([d.point for d in group]), [d.name for d in group], "", origin)
        for group in groups.values()
        if len(group) == 4 or not outlined
    ]
    return [quad for quad in quads if quad.own_corners] or shapes + quads


def has_placeholder(points: Points, unlabelled: Sequence[bool], size: Size | None) -> bool:
    """Whether a keypoint that is marked as unlabelled, or as outside, has no true position.

    Tools leave such a point at (0, 0), or wherever in the image it last was. One that lies beyond
    the image's edge was put there on purpose.
    """
    marked = points[np.array(unlabelled, bool)]
    return bool(((marked >= 0) & (marked <= (size or 0))).all(1).any())


def painted_mask(origin: str) -> DataError:
    return DataError(f"{origin} holds a painted mask. Export polygons, or mask images.")


def unplaced_corner(origin: str) -> DataError:
    return DataError(
        f"{origin} leaves a corner unlabelled, so the frame cannot be scored. Give the corner its "
        "position, which may lie outside the image, or remove the frame."
    )
