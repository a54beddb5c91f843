"""Label Studio's JSON, JSON-MIN and CSV exports: polygons and keypoints, in percent.

JSON lists tasks, each with its `data` and its `annotations`. JSON-MIN and CSV have a flat record
for each annotation, in which the task's data stands beside a list of regions for each tool.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from ldrdeploy.core.errors import DataError
from ldrdeploy.data.files import is_media
from ldrdeploy.data.label_file import LabelFile, parse_json
from ldrdeploy.data.labels import Dot, Label, Shape, painted_mask, with_dots
from ldrdeploy.data.numbers import ungrouped
from ldrdeploy.geometry import UNIT_SQUARE, Size

_Record = dict[str, Any]
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-", re.IGNORECASE)


@dataclass(frozen=True)
class _Annotation:
    regions: list[_Record]
    rank: tuple[bool, str]
    """Of a task's annotations, the one marked as ground truth counts, or else the newest."""


def read(source: LabelFile) -> list[Label] | None:
    records = source.json_records or _from_csv(source.csv_rows("annotation_id"))
    if any(map(_is_task, records)):
        tasks = [(task["data"], task.get("id"), _annotations(task)) for task in records]
    elif any("annotation_id" in record or _flat_regions(record) for record in records):
        tasks = [(record, record.get("id"), _flat_annotations(record)) for record in records]
    else:
        return None
    found: dict[tuple[str, str], list[_Annotation]] = defaultdict(list)
    for number, (data, key, annotations) in enumerate(tasks, 1):
        origin = f"{source.name}, task {number if key is None else key}"
        found[origin, _image(data, origin)] += annotations
    labels = []
    for (origin, image), annotations in found.items():
        if not annotations:
            source.notes.add("Tasks that were skipped or never annotated were left out", origin)
            continue
        if len(annotations) > 1:
            finding = "Of a task's several annotations, the ground truth or else the newest counts"
            source.notes.add(finding, origin)
        regions = max(reversed(annotations), key=lambda annotation: annotation.rank).regions
        shapes, size = _shapes(regions, origin), _size(regions, origin)
        labels.append(Label(source.path, origin, image, shapes, size, paths=upload_paths(image)))
    if labels and not any(label.shapes for label in labels):
        raise DataError(f"{source.name} has no polygon and no keypoints in any of its tasks.")
    return labels


def upload_paths(image: str) -> list[str]:
    """Label Studio stores an upload `a.jpg` as `upload/1/8f3c21d0-a.jpg`. Either may be at hand."""
    folder, _, name = image.replace("\\", "/").rpartition("/")
    if "upload" not in folder.lower().split("/"):
        return [image]
    return [image, name, _UPLOAD_PREFIX.sub("", name)]


def _is_task(record: _Record) -> bool:
    annotated = record.keys() & {"annotations", "completions"}
    return isinstance(record.get("data"), dict) and bool(annotated)


def _annotations(task: _Record) -> list[_Annotation]:
    """A task's submitted annotations, without predictions, drafts and cancelled ones."""
    return [
        _Annotation(
            [result | (result.get("value") or {}) for result in entry["result"] or ()], _rank(entry)
        )
        for entry in task.get("annotations") or task.get("completions") or ()
        if not (entry.get("was_cancelled") or entry.get("skipped"))
    ]


def _flat_annotations(record: _Record) -> list[_Annotation]:
    regions = _flat_regions(record)
    return [_Annotation(regions, _rank(record))] if regions or record.get("annotation_id") else []


def _flat_regions(record: _Record) -> list[_Record]:
    lists = [value for value in record.values() if isinstance(value, list)]
    entries = [entry for value in lists for entry in value if isinstance(entry, dict)]
    return [
        entry
        for entry in entries
        if "original_width" in entry or entry.keys() & {"polygonlabels", "keypointlabels"}
    ]


def _from_csv(rows: Sequence[dict[str, str]]) -> list[_Record]:
    """A tool's column holds its regions as JSON, and is empty where there are none."""
    tools = {key for row in rows for key, cell in row.items() if cell.startswith("[{")}
    return [row | {key: parse_json(row[key] or "[]") for key in tools} for row in rows]


def _rank(entry: _Record) -> tuple[bool, str]:
    changed = entry.get("updated_at") or entry.get("created_at") or ""
    return entry.get("ground_truth") is True, str(changed)


def _image(data: _Record, origin: str) -> str:
    """Find the image among a task's fields by its extension, since the field can have any name."""
    paths = {key: _path(value) for key, value in data.items() if isinstance(value, str)}
    images = {key: path for key, path in paths.items() if is_media(path)}
    if "image" in images:
        return images["image"]
    if len(images) != 1:
        raise DataError(f"{origin} names {len(images)} image files, and none as `image`.")
    return next(iter(images.values()))


def _path(address: str) -> str:
    """The file in an address, which for local storage is `/data/local-files/?d=scans/a.jpg`."""
    if not re.match(r"/|\w+://", address):
        return address
    url = urlsplit(address)
    query = {key.lower(): value for key, value in parse_qsl(url.query.replace("+", "%2B"))}
    stored = query.get("d") or query.get("filepath") or unquote(url.path)
    return "/" + stored.lstrip("/")


def _shapes(regions: Sequence[_Record], origin: str) -> list[Shape]:
    # A region is written again for each tool that describes it, such as one that gives its label.
    copies: dict[str, _Record] = defaultdict(dict)
    for region in regions:
        if region.keys() & {"rle", "imagedataurl"}:
            raise painted_mask(origin)
        if "vertices" in region:
            raise DataError(f"{origin} is a vector path. Label it with a polygon or keypoints.")
        if region.keys() & {"points", "x"}:
            copies[repr([region.get(key) for key in ("points", "x", "y", "height")])] |= region
    shapes, dots = [], []
    for region in copies.values():
        names = (value[0] for key, value in region.items() if key.endswith("labels") and value)
        name = str(next(names, ""))
        if "points" in region:
            shapes.append(Shape(ungrouped.pairs(region["points"], origin) / 100, name))
        elif region.keys() & {"height", "radiusx"}:
            shapes.append(Shape(UNIT_SQUARE, name, box=True))
        else:
            point = ungrouped.points([region["x"], region["y"]], origin) / 100
            dots.append(Dot(point, name, region.get("parentid")))
    return with_dots(shapes, dots, origin)


def _size(regions: Sequence[_Record], origin: str) -> Size | None:
    for region in regions:
        size = ungrouped.size(region.get("original_width"), region.get("original_height"), origin)
        # A size of 1x1 is that of an image which had not loaded yet.
        if size and size != (1, 1):
            return size
    return None
