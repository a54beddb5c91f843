"""LabelMe: a JSON file for each image, with a polygon or four points."""

from ldrdeploy.data.label_file import LabelFile
from ldrdeploy.data.labels import Dot, Label, Shape, painted_mask, plain, with_dots
from ldrdeploy.data.numbers import ungrouped

_OUTLINES = ("polygon", "linestrip", "points", "rotation", "orientedrectangle", "quadrilateral")


def read(source: LabelFile) -> list[Label] | None:
    content, origin = source.json, source.name
    if "shapes" not in content or not content.keys() & {"imagepath", "imagewidth"}:
        return None
    shapes: list[Shape] = []
    dots: list[Dot] = []
    for entry in content["shapes"]:
        points, name = ungrouped.pairs(entry["points"], origin), str(entry.get("label") or "")
        kind = plain(entry.get("shape_type") or "polygon")
        if kind == "mask":
            raise painted_mask(origin)
        if kind == "point":
            dots.append(Dot(points, name, entry.get("group_id")))
        else:
            shapes.append(Shape(points, name, box=kind not in _OUTLINES))
    size = ungrouped.size(content.get("imagewidth"), content.get("imageheight"), origin)
    image = content.get("imagepath") or source.path.stem
    return [Label(source.path, origin, str(image), with_dots(shapes, dots, origin), size)]
