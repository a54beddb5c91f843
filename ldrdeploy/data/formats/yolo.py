"""YOLO: a text file for each image, with a line for each document, in fractions.

pose:                   class  cx cy w h  x y [visibility], four times
polygon, oriented box:  class  x y, four times or more

A polygon of six or eight points has as many numbers as a pose line. So `read` takes every line for
a polygon, and `settle` then decides once, from the whole set, what the lines are.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import shapely
import yaml

from ldrdeploy.core.errors import DataError
from ldrdeploy.data.label_file import LabelFile
from ldrdeploy.data.labels import Label, Notes, Shape, has_placeholder, keypoints, unplaced_corner
from ldrdeploy.data.numbers import parse, ungrouped
from ldrdeploy.geometry import Points

NAME = "YOLO"

Description = dict[str, Any]
"""The content of a data.yaml, with its keys in lower case."""

_SOLID = 0.85
"""The least share of its convex hull that a document's outline fills."""


def read(source: LabelFile) -> list[Label] | None:
    if source.path.suffix.lower() != ".txt" or not any(map(_is_shape, source.lines[:10])):
        return None
    shapes = [
        _as_polygon(_cells(line), f"{source.name}, line {number}")
        for number, line in enumerate(source.lines, 1)
        if _is_shape(line)
    ]
    return [Label(source.path, source.name, source.path.stem, shapes)]


def settle(labels: Sequence[Label], description: Description | None = None) -> list[Label]:
    """Read all the lines as poses, or all as polygons, and give the classes their names.

    The `kpt_shape` of a data.yaml says that they are poses. Without one, most of the lines decide.
    """
    nearest = cache(_nearest_description)
    descriptions = [description or nearest(label.file.parent) for label in labels]
    lines = [shape for label in labels for shape in label.shapes if shape.is_drawn]
    lines = [line for line in lines if not line.box]
    declared = any(own.get("kpt_shape") for own in descriptions)
    posed = declared or 2 * sum(map(_looks_posed, lines)) > len(lines)

    def settled(line: Shape, about: Description) -> Shape:
        kind = str(_by_class(about, "names", line.name) or line.name)
        if line.is_drawn and not line.box:
            if posed:
                return _as_pose(line, kind, about)
            if _is_surely_posed(line):
                raise DataError(f"{line.origin} is a box with keypoints, among polygons.")
        return replace(line, name=kind)

    return [
        replace(label, shapes=[settled(line, about) for line in label.shapes])
        for label, about in zip(labels, descriptions, strict=True)
    ]


def read_description(path: Path) -> Description:
    try:
        content = yaml.safe_load(LabelFile(path, path.name, Notes()).text)
    except yaml.YAMLError as error:
        raise DataError(f"{path.name} is not valid YAML: {error}") from None
    return {str(k).lower(): v for k, v in content.items()} if isinstance(content, dict) else {}


def _nearest_description(folder: Path) -> Description:
    """The data.yaml in, or up to three folders above, a folder of labels."""
    for home in (folder, *folder.parents)[:4]:
        for file in (home / "data.yaml", home / "dataset.yaml"):
            if file.is_file():
                return read_description(file)
    return {}


def _by_class(description: Description, key: str, index: str) -> Any:
    """One class's entry in a list or a mapping, such as `names`."""
    entries = description.get(key)
    if isinstance(entries, list):
        entries = dict(enumerate(entries))
    return entries.get(int(index), entries.get(index)) if isinstance(entries, dict) else None


def _is_shape(line: str) -> bool:
    """Whether a line holds a shape, and not a title, a comment or class names."""
    numeric = [parse(cell) is not None for cell in _cells(line[:1000])]
    return sum(numeric) >= max(4, 0.75 * len(numeric))


def _cells(line: str) -> list[str]:
    text = line.partition("#")[0].strip()
    commas_separate = "." in text or not re.search(r"[\s;|]", text)
    return re.findall(r'[^\s;|",]+' if commas_separate else r'[^\s;|"]+', text)


def _as_polygon(cells: list[str], origin: str) -> Shape:
    index = ungrouped.whole(cells[0], origin)
    values = np.array([ungrouped(cell, origin) for cell in cells[1:]])
    if len(values) % 2 or len(values) == 6:
        raise DataError(
            f"{origin} is not a class and a box with 4 keypoints (13 or 17 numbers), "
            f"nor a class and a polygon of 4 points or more. It has {len(cells)} numbers."
        )
    return Shape(values.reshape(-1, 2), str(index), box=len(values) == 4, origin=origin)


def _as_pose(line: Shape, kind: str, description: Description) -> Shape:
    marks = _marks(line, 3 if line.points.size == 16 else 2)
    stated = description.get("kpt_shape") or list(marks.shape)
    if len(marks) != 4 or stated != list(marks.shape):
        raise DataError(
            f"{line.origin} is not a class and a box with 4 keypoints (13 or 17 numbers), as a "
            f"document is in a set of poses. It has {line.points.size + 1} numbers"
            + (f", and kpt_shape is {stated}." if description.get("kpt_shape") else ".")
        )
    centre, extent = line.points[:2]
    points = marks[:, :2]
    if marks.shape[1] == 3:
        unlabelled = marks[:, 2] == 0
    else:
        # Only a box that reaches the image's top-left corner can have a keypoint there.
        unlabelled = ~points.any(1) & (centre - extent / 2 > 0.01).any()
    if has_placeholder(points, unlabelled.tolist(), (1, 1)):
        raise unplaced_corner(line.origin)
    if not description.get("kpt_shape") and not _in_box(line, points):
        raise DataError(f"{line.origin} has keypoints outside its box, unlike the other lines.")
    names = _by_class(description, "kpt_names", line.name) or ()
    return keypoints(points, names, kind, line.origin)


def _looks_posed(line: Shape) -> bool:
    if _is_surely_posed(line):
        return True
    marks = _marks(line, 3 if line.points.size == 16 else 2)[:, :2]
    placed = marks[marks.any(1)]
    if len(marks) < 4 or not len(placed) or not _in_box(line, placed):
        return False
    return _fills_box(line, placed) or not _is_outline(line.points)


def _is_surely_posed(line: Shape) -> bool:
    """Whether a line is clearly a pose.

    It is if it has visibility flags, or if it makes no sensible polygon and starts with the
    bounding box of its points.
    """
    flags = _marks(line, 3)[:, 2]
    if len(flags) >= 4 and np.isin(flags, (0, 1, 2)).all():
        return 2 in flags or not _is_outline(line.points)
    marks = _marks(line, 2)
    return len(marks) >= 4 and _fills_box(line, marks) and not _is_outline(line.points)


def _marks(line: Shape, width: int) -> Points:
    """The numbers after the box, in rows of `width`. There are no rows if they do not divide."""
    values = line.points.ravel()[4:]
    return np.empty((0, width)) if len(values) % width else values.reshape(-1, width)


def _in_box(line: Shape, points: Points) -> bool:
    centre, extent = line.points[:2]
    return bool((np.abs(_seen(points, extent) - centre) <= 0.6 * extent + 0.02).all())


def _fills_box(line: Shape, points: Points) -> bool:
    centre, extent = line.points[:2]
    seen = _seen(points, extent)
    edges = np.array([centre - extent / 2, centre + extent / 2])
    return bool((np.abs([seen.min(0), seen.max(0)] - edges) <= 0.1 * extent).all())


def _seen(points: Points, extent: Points) -> Points:
    """Clip keypoints to the frame, as their bounding box is, if they are in fractions."""
    return points.clip(0, 1) if extent.max() <= 2 else points


def _is_outline(points: Points) -> bool:
    polygon = shapely.Polygon(points)
    return bool(polygon.is_valid and polygon.area > _SOLID * polygon.convex_hull.area)
