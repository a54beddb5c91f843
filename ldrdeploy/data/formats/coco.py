"""COCO: four keypoints, a polygon or a run-length mask for each document."""

from collections import defaultdict
from typing import Any

import numpy as np
import shapely

from ldrdeploy.core.errors import DataError
from ldrdeploy.data.formats import run_lengths
from ldrdeploy.data.formats.label_studio import upload_paths
from ldrdeploy.data.label_file import LabelFile
from ldrdeploy.data.labels import (
    Label,
    Shape,
    has_placeholder,
    keypoints,
    unplaced_corner,
)
from ldrdeploy.data.masks import Mask
from ldrdeploy.data.numbers import ungrouped
from ldrdeploy.geometry import UNIT_SQUARE, Points, Size

_SPECK = 0.05
"""A part of a segmentation is ignored if its area is under this share of the largest part's."""


def read(source: LabelFile) -> list[Label] | None:
    content = source.json
    if not {"images", "annotations"} <= content.keys():
        return None
    images = {str(image["id"]): image for image in content["images"]}
    if len(images) < len(content["images"]):
        raise DataError(f"{source.name} gives two images the same id.")
    categories = {str(category["id"]): category for category in content.get("categories") or ()}
    sizes = {
        key: ungrouped.size(image.get("width"), image.get("height"), f"{source.name}, image {key}")
        for key, image in images.items()
    }
    shapes: dict[str, list[Shape]] = defaultdict(list)
    for index, annotation in enumerate(content["annotations"]):
        origin = f"{source.name}, annotation {annotation.get('id', index)}"
        image = str(annotation["image_id"])
        if image not in images:
            raise DataError(f"{origin} belongs to image {image}, which is not listed.")
        category = categories.get(str(annotation.get("category_id")), {})
        shapes[image].append(_shape(annotation, category, sizes[image], origin))
    labels = []
    for key, image in images.items():
        origin = f"{source.name}, image {key}"
        clip = f"{source.name}#{image['video_id']}" if image.get("video_id") is not None else ""
        name = str(image["file_name"])
        labels.append(
            Label(
                source.path,
                origin,
                name,
                shapes[key],
                sizes[key],
                clip=clip,
                paths=upload_paths(name),
            )
        )
    return labels


def _shape(
    annotation: dict[str, Any], category: dict[str, Any], size: Size | None, origin: str
) -> Shape:
    kind = str(category.get("name") or "")
    values = [ungrouped(value, origin) for value in annotation.get("keypoints") or ()]
    if len(values) % 3:
        raise DataError(f"{origin} has keypoints that are not x, y, visibility triples.")
    marks = np.reshape(values, (-1, 3))
    polygons = annotation.get("segmentation") or []
    placed = bool(values) and not has_placeholder(marks[:, :2], (marks[:, 2] == 0).tolist(), size)
    if placed and (len(marks) == 4 or not any(polygons)):
        return keypoints(marks[:, :2], category.get("keypoints") or (), kind, origin)
    if isinstance(polygons, dict):
        return run_lengths.fitted(_mask(polygons, size, origin), kind, origin)
    if any(polygons):
        parts = polygons if isinstance(polygons[0], list) else [polygons]
        return Shape(_joined([ungrouped.points(part, origin) for part in parts if part]), kind)
    if any(values):
        raise unplaced_corner(origin)
    return Shape(UNIT_SQUARE, kind, box=True)


def _mask(encoded: dict[str, Any], size: Size | None, origin: str) -> Mask:
    """Decode a run-length mask. COCO states the height first, and its runs go down the columns."""
    counts = encoded["counts"]
    if isinstance(counts, str):
        runs = run_lengths.from_coco_text(counts)
    else:
        runs = [ungrouped.whole(count, origin) for count in counts]
    height, width = (ungrouped.whole(side, origin) for side in encoded.get("size") or (0, 0))
    if size and size != (width, height):
        raise DataError(f"{origin} is a run-length mask of another size than its image.")
    return run_lengths.decode(runs, (height, width), origin).T


def _joined(parts: list[Points]) -> Points:
    """The outline of one object, which something in front of it may have cut into parts."""
    areas = [shapely.MultiPoint(part).convex_hull.area for part in parts]
    kept = [part for part, area in zip(parts, areas, strict=True) if area >= _SPECK * max(areas)]
    if len(kept) == 1:
        return kept[0]
    hull = shapely.MultiPoint(np.concatenate(kept)).convex_hull
    return np.asarray(shapely.get_coordinates(hull)[:-1])
