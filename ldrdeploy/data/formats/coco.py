"""COCO: four keypoints or a polygon for each document."""

from collections import defaultdict
from typing import Any

from ldrdeploy.data.labels import Label, Shape, keypoints, unplaced_corner
from ldrdeploy.data.numbers import ungrouped
from ldrdeploy.data.source import Source
from ldrdeploy.errors import DataError
from ldrdeploy.geometry import UNIT_SQUARE


def read(source: Source) -> list[Label] | None:
    content = source.json
    if not {"images", "annotations"} <= content.keys():
        return None
    images = {str(image["id"]): image for image in content["images"]}
    if len(images) < len(content["images"]):
        raise DataError(f"{source.name} gives two images the same id.")
    categories = {str(category["id"]): category for category in content.get("categories") or ()}
    shapes: dict[str, list[Shape]] = defaultdict(list)
    for index, annotation in enumerate(content["annotations"]):
        origin = f"{source.name}, annotation {annotation.get('id', index)}"
        image = str(annotation["image_id"])
        if image not in images:
            raise DataError(f"{origin} belongs to image {image}, which is not listed.")
        category = categories.get(str(annotation.get("category_id")), {})
        shapes[image] += _shapes(annotation, category, origin)
    labels = []
    for key, image in images.items():
        origin = f"{source.name}, image {key}"
        size = ungrouped.size(image.get("width"), image.get("height"), origin)
        clip = f"{source.name}#{image['video_id']}" if image.get("video_id") is not None else ""
        name = str(image["file_name"])
        labels.append(Label(source.path, origin, name, shapes[key], size, clip=clip))
    return labels


def _shapes(annotation: dict[str, Any], category: dict[str, Any], origin: str) -> list[Shape]:
    kind = str(category.get("name") or "")
    values = [ungrouped(value, origin) for value in annotation.get("keypoints") or ()]
    triples = [values[start : start + 3] for start in range(0, len(values), 3)]
    polygons = annotation.get("segmentation")
    placed = bool(triples) and all(map(any, triples))
    if placed and (len(triples) == 4 or not polygons):
        points = ungrouped.points([value for x, y, _ in triples for value in (x, y)], origin)
        return [keypoints(points, category.get("keypoints") or (), kind, origin)]
    if isinstance(polygons, dict):
        raise DataError(f"{origin} is a run-length mask. Export polygons, or mask images.")
    if polygons:
        parts = polygons if isinstance(polygons[0], list) else [polygons]
        return [Shape(ungrouped.points(part, origin), kind) for part in parts]
    if any(values):
        raise unplaced_corner(origin)
    return [Shape(UNIT_SQUARE, kind, box=True)]
