"""YOLO: a text file for each image, with a line for each document, in fractions.

pose:                class  cx cy w h  x y [visibility], four times
oriented box, quad:  class  x y, four times
"""

import re
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from ldrdeploy.data.labels import Label, Notes, Shape, unplaced_corner
from ldrdeploy.data.numbers import parse, ungrouped
from ldrdeploy.data.source import Source
from ldrdeploy.errors import DataError

NAME = "YOLO"


def read(source: Source) -> list[Label] | None:
    if source.path.suffix.lower() != ".txt" or not any(map(_is_shape, source.lines[:10])):
        return None
    rows = [(n, _cells(line)) for n, line in enumerate(source.lines, 1) if _is_shape(line)]
    names = _class_names(source.path.parent)
    shapes = [_shape(cells, names, f"{source.name}, line {number}") for number, cells in rows]
    return [Label(source.path, source.name, source.path.stem, shapes)]


def is_description(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml") and path.is_file()


def validation_labels(description: Path) -> Path:
    """The folder of labels for the `val` images of a data.yaml."""
    content = _description(description)
    written = str(content.get("val") or "").replace("\\", "/")
    labels = re.sub(r"(.*)\bimages\b", r"\1labels", written)
    home = description.parent
    # Roboflow writes ../valid/images for a folder beside the description.
    for folder in (home / str(content.get("path") or "") / labels, home / labels.lstrip("./")):
        if labels and folder.is_dir():
            return folder.resolve()
    raise DataError(f"{description} names no folder of labels under `val`. Pass that folder.")


def _is_shape(line: str) -> bool:
    """As against a title, a comment or a list of class names."""
    numeric = [parse(cell) is not None for cell in _cells(line[:1000])]
    return sum(numeric) >= max(4, 0.75 * len(numeric))


def _cells(line: str) -> list[str]:
    text = line.partition("#")[0].strip()
    commas_separate = "." in text or not re.search(r"[\s;|]", text)
    return re.findall(r'[^\s;|",]+' if commas_separate else r'[^\s;|"]+', text)


def _shape(cells: list[str], names: dict[int, str], origin: str) -> Shape:
    index = ungrouped.whole(cells[0], origin)
    kind = names.get(index, str(index))
    values = np.array([ungrouped(cell, origin) for cell in cells[1:]])
    if len(values) in (4, 8):
        return Shape(values.reshape(-1, 2), kind, box=len(values) == 4)
    if len(values) in (12, 16):
        (centre, extent), marks = values[:4].reshape(2, 2), values[4:].reshape(4, -1)
        if not marks.any(1).all() and (marks.shape[1] == 3 or (centre - extent / 2 > 0.01).any()):
            raise unplaced_corner(origin)
        seen = marks[:, :2].clip(0, 1) if extent.max() <= 2 else marks[:, :2]
        if (np.abs(seen - centre) <= 0.6 * extent + 0.02).all():
            return Shape(marks[:, :2], kind)
    raise DataError(
        f"{origin} is not a class and a box with 4 keypoints in it (13 or 17 numbers), "
        f"nor a class and 4 corners (9 numbers). It has {len(cells)} numbers."
    )


def _class_names(folder: Path) -> dict[int, str]:
    """From the nearest data.yaml, in or up to two folders above the labels."""
    for home in (folder, *folder.parents)[:3]:
        for file in (home / "data.yaml", home / "dataset.yaml"):
            if file.is_file():
                names = _description(file).get("names") or ()
                pairs = names.items() if isinstance(names, dict) else enumerate(names)
                return {int(index): str(name) for index, name in pairs}
    return {}


def _description(path: Path) -> dict[str, Any]:
    return _parse_description("".join(Source(path, path.name, Notes()).lines), path.name)


@lru_cache(maxsize=4)
def _parse_description(text: str, name: str) -> dict[str, Any]:
    try:
        content = yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise DataError(f"{name} is not valid YAML: {error}") from None
    return {str(k).lower(): v for k, v in content.items()} if isinstance(content, dict) else {}
