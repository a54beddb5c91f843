"""MIDV-500 and MIDV-2019: `ground_truth/CA/CA43_01.json` for `images/CA/CA43_01.tif`."""

import re

from ldrdeploy.data.label_file import LabelFile
from ldrdeploy.data.labels import Label, Shape, keypoints
from ldrdeploy.data.numbers import ungrouped
from ldrdeploy.geometry import Points

_FRAME = re.compile(r"([A-Z]{2}\d\d)_\d+")


def read(source: LabelFile) -> list[Label] | None:
    if "quad" not in source.json:
        return None
    path, origin = source.path, source.name
    points = ungrouped.pairs(source.json["quad"] or (), origin)
    frame = _FRAME.fullmatch(path.stem)
    kind = next((f.parent.name for f in path.parents[:2] if f.name == "ground_truth"), "")
    shapes = [clockwise(points, kind if frame else "", origin)] if len(points) else []
    return [Label(path, origin, path.stem, shapes, clip=frame[1] if frame else "")]


def clockwise(points: Points, kind: str, origin: str) -> Shape:
    """Every MIDV set starts at the document's own top-left corner, and goes right."""
    return keypoints(points, ("tl", "tr", "br", "bl"), kind, origin)
