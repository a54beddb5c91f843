"""The VGG Image Annotator's projects and JSON exports, which is how MIDV-2020 is labelled."""

from typing import Any

from ldrdeploy.data.formats import midv
from ldrdeploy.data.labels import Label, Shape
from ldrdeploy.data.numbers import ungrouped
from ldrdeploy.data.source import Source
from ldrdeploy.geometry import UNIT_SQUARE


def read(source: Source) -> list[Label] | None:
    entries = [
        entry
        for entry in source.json.get("_via_img_metadata", source.json).values()
        if isinstance(entry, dict) and entry.keys() & {"filename", "regions"}
    ]
    if not any("regions" in entry for entry in entries):
        return None
    # MIDV-2020 has annotations/alb_id.json for photos, and annotations/alb_id/00.json for a clip.
    path = source.path
    is_clip = path.stem.isdigit() and path.parent.parent.name == "annotations"
    labels = []
    for entry in entries:
        image = str(entry["filename"])
        origin = f"{source.name}, {image}"
        regions = entry["regions"]
        shapes = [
            _shape(region, origin)
            for region in (regions.values() if isinstance(regions, dict) else regions)
        ]
        if quads := [shape for shape in shapes if shape.name.lower() == "doc_quad"]:
            kind = path.parent.name if is_clip else path.stem
            shapes = [midv.clockwise(quad.points, kind, origin) for quad in quads]
        labels.append(Label(path, origin, image, shapes, clip=source.name if is_clip else ""))
    return labels


def _shape(region: dict[str, Any], origin: str) -> Shape:
    form, attributes = region["shape_attributes"], region.get("region_attributes") or {}
    names = [attributes.get("field_name"), *attributes.values()]
    name = next((name for name in names if isinstance(name, str)), "")
    if "all_points_x" not in form:
        return Shape(UNIT_SQUARE, name, box=True)
    pairs = zip(form["all_points_x"], form["all_points_y"], strict=True)
    return Shape(ungrouped.points([value for pair in pairs for value in pair], origin), name)
