"""The VGG Image Annotator's projects, JSON and CSV exports. MIDV-2020 is labelled with it."""

from collections.abc import Iterable
from typing import Any

from ldrdeploy.data.formats import midv
from ldrdeploy.data.label_file import LabelFile, parse_json
from ldrdeploy.data.labels import Dot, Label, Shape, with_dots
from ldrdeploy.data.numbers import ungrouped
from ldrdeploy.geometry import UNIT_SQUARE


def read(source: LabelFile) -> list[Label] | None:
    entries = _from_csv(source) or [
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
        shapes = _shapes(regions.values() if isinstance(regions, dict) else regions, origin)
        if quads := [shape for shape in shapes if shape.name.lower() == "doc_quad"]:
            kind = path.parent.name if is_clip else path.stem
            shapes = [midv.clockwise(quad.points, kind, origin) for quad in quads]
        labels.append(Label(path, origin, image, shapes, clip=source.name if is_clip else ""))
    return labels


def _from_csv(source: LabelFile) -> list[dict[str, Any]]:
    """The CSV has a row for each region, and one with `{}` for an image that has none."""
    regions: dict[str, list[dict[str, Any]]] = {}
    for row in source.csv_rows("region_shape_attributes"):
        own = regions.setdefault(row.get("#filename") or row["filename"], [])
        if form := parse_json(row["region_shape_attributes"]):
            attributes = parse_json(row["region_attributes"])
            own.append({"shape_attributes": form, "region_attributes": attributes})
    return [{"filename": image, "regions": own} for image, own in regions.items()]


def _shapes(regions: Iterable[dict[str, Any]], origin: str) -> list[Shape]:
    shapes, dots = [], []
    for region in regions:
        form, attributes = region["shape_attributes"], region.get("region_attributes") or {}
        names = [attributes.get("field_name"), *attributes.values()]
        name = next((name for name in names if isinstance(name, str)), "")
        if "all_points_x" in form:
            pairs = zip(form["all_points_x"], form["all_points_y"], strict=True)
            shapes.append(Shape(ungrouped.pairs(pairs, origin), name))
        elif str(form.get("name")).lower() == "point":
            dots.append(Dot(ungrouped.points([form["cx"], form["cy"]], origin), name))
        else:
            shapes.append(Shape(UNIT_SQUARE, name, box=True))
    return with_dots(shapes, dots, origin)
