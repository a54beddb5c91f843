"""CVAT's XML, for images and for video: polygons, points and skeletons."""

import re
from collections import defaultdict
from collections.abc import Iterable
from xml.etree.ElementTree import Element

import numpy as np

from ldrdeploy.data.files import is_media
from ldrdeploy.data.labels import Label, Shape, keypoints, unplaced_corner
from ldrdeploy.data.numbers import ungrouped
from ldrdeploy.data.source import Source
from ldrdeploy.errors import DataError
from ldrdeploy.geometry import UNIT_SQUARE, Points

_Drawn = tuple[Element, str]
"""A shape's element, and its label."""


def read(source: Source) -> list[Label] | None:
    root = source.xml
    if root.tag != "annotations":
        return None
    labels = _tracked(source) if root.find("track") is not None else []
    for image in root.iterfind("image"):
        name = image.attrib["name"]
        origin = f"{source.name}, {name}"
        shapes = _shapes([(child, child.get("label", "")) for child in image], origin)
        size = ungrouped.size(image.get("width"), image.get("height"), origin)
        position = _frame_number(name)
        if position is None:
            labels.append(Label(source.path, origin, name, shapes, size))
        else:
            labels.append(_video_frame(source, position, shapes, name))
    return labels


def _tracked(source: Source) -> list[Label]:
    """Every frame of the task: one that no track passes through has no document."""
    root, origin = source.xml, source.name
    if len(root.findall("meta//task")) > 1:
        raise DataError(f"{origin} joins the tracks of several tasks. Export each task on its own.")
    drawn: dict[int, list[_Drawn]] = defaultdict(list)
    for track in root.iterfind("track"):
        for child in track:
            drawn[ungrouped.whole(child.attrib["frame"], origin)] += [
                (child, track.get("label", ""))
            ]
    start = ungrouped.whole(root.findtext("meta/*/start_frame") or 0, origin)
    stop = ungrouped.whole(root.findtext("meta/*/stop_frame") or max(drawn, default=0), origin)
    step = re.search(r"step=(\d+)", root.findtext("meta/*/frame_filter") or "")
    frames = range(start, stop + 1, int(step[1]) if step else 1)
    if len(frames) > 1_000_000:
        raise DataError(f"{origin} is over the limit of a million frames for a video.")
    return [
        _video_frame(source, frame, _shapes(drawn[frame], f"{origin}, frame {frame}"))
        for frame in sorted({*frames, *drawn})
    ]


def _video_frame(source: Source, frame: int, shapes: list[Shape], image: str = "") -> Label:
    """CVAT exports a video's frames as frame_000000.png; without them, the video serves."""
    origin, meta = f"{source.name}, frame {frame}", source.xml.find("meta")
    video, width, height = (
        None if meta is None else meta.findtext(f".//{field}")
        for field in ("source", "original_size/width", "original_size/height")
    )
    if video and is_media(video) and not (source.path.parent / "images").is_dir():
        image = video
    size = ungrouped.size(width, height, origin)
    image = image or f"frame_{frame:06}"
    return Label(source.path, origin, image, shapes, size, frame, clip=source.name)


def _frame_number(name: str) -> int | None:
    match = re.fullmatch(r"frame_(\d{6})", name)
    return int(match[1]) if match else None


def _shapes(drawn: Iterable[_Drawn], origin: str) -> list[Shape]:
    shapes, dots = [], []
    for element, name in drawn:
        if element.tag == "tag" or _is_outside(element):
            continue
        if element.tag == "skeleton":
            joints = element.findall("points")
            if not all(map(_is_outside, joints)):
                shapes.append(_joined([(j, j.get("label", "")) for j in joints], name, origin))
        elif element.tag == "mask":
            raise DataError(f"{origin} is a run-length mask. Export polygons, or mask images.")
        elif element.tag not in ("polygon", "polyline", "points"):
            shapes.append(Shape(UNIT_SQUARE, name, box=True))
        elif len(points := _points(element, origin)) == 1:
            dots.append((element, name))
        else:
            shapes.append(Shape(points, name))
    if len(dots) == 4 or (dots and all(shape.box for shape in shapes)):
        return [_joined(dots, "", origin)]
    return shapes


def _joined(dots: list[_Drawn], kind: str, origin: str) -> Shape:
    points = np.concatenate([_points(element, origin) for element, _ in dots])
    if any(_is_outside(dot) and not at.any() for (dot, _), at in zip(dots, points, strict=True)):
        raise unplaced_corner(origin)
    return keypoints(points, [name for _, name in dots], kind, origin)


def _points(element: Element, origin: str) -> Points:
    return ungrouped.points(re.split("[,;]", element.attrib["points"].strip("; ")), origin)


def _is_outside(element: Element) -> bool:
    return element.get("outside", "0").lower() in ("1", "true")
