"""LabelMe: a JSON file for each image, with a polygon or four points."""

import numpy as np

from ldrdeploy.data.labels import Label, Shape, keypoints, plain
from ldrdeploy.data.numbers import ungrouped
from ldrdeploy.data.source import Source

_OUTLINES = ("polygon", "linestrip", "points", "rotation", "orientedrectangle")


def read(source: Source) -> list[Label] | None:
    content, origin = source.json, source.name
    if "shapes" not in content or not content.keys() & {"imagepath", "imagewidth"}:
        return None
    shapes: list[Shape] = []
    dots: list[Shape] = []
    for entry in content["shapes"]:
        points = ungrouped.points([value for x, y in entry["points"] for value in (x, y)], origin)
        kind = plain(entry.get("shape_type") or "polygon")
        shape = Shape(points, str(entry.get("label") or ""), box=kind not in _OUTLINES)
        (dots if kind == "point" else shapes).append(shape)
    if len(dots) == 4 or (dots and all(shape.box for shape in shapes)):
        points = np.concatenate([dot.points for dot in dots])
        shapes = [keypoints(points, [dot.name for dot in dots], "", origin)]
    size = ungrouped.size(content.get("imagewidth"), content.get("imageheight"), origin)
    image = content.get("imagepath") or source.path.stem
    return [Label(source.path, origin, str(image), shapes, size)]
