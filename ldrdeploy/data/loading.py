"""From the path that a user gives to a checked dataset."""

import csv
from pathlib import Path

import numpy as np

from ldrdeploy.data.clips import assign_clips
from ldrdeploy.data.dataset import Dataset, Sample
from ldrdeploy.data.images import IMAGE_SUFFIXES, image_size
from ldrdeploy.errors import DataError
from ldrdeploy.geometry import CORNER_NAMES


def load_dataset(path: Path | str, *, labelled: bool = True) -> Dataset:
    """Read a label file, or a folder."""
    path = Path(path)
    if path.is_dir() and not labelled:
        files = sorted(f for f in path.rglob("*") if f.suffix.lower() in IMAGE_SUFFIXES)
        samples = [Sample(f.relative_to(path).as_posix(), f, image_size(f), "") for f in files]
        return Dataset(tuple(assign_clips(samples)), labelled=False)
    path = next(path.glob("*.csv"), path)
    if not path.is_file():
        raise DataError(f"{path} holds no labels.")
    columns = [f"{corner}_{axis}" for corner in CORNER_NAMES for axis in "xy"]
    lines = path.read_text().splitlines()
    authors = ["image", *columns, *"abcdefgh", "class"]
    samples = []
    for row in csv.DictReader(lines, None if "tl_x" in lines[0] else authors):
        name = row.get("image") or row["image_path"]
        corners = np.array([row[c] for c in columns], float).reshape(4, 2) if row["tl_x"] else None
        file, kind = path.parent / name, row.get("class")
        index = int(kind) if kind else None
        samples.append(Sample(name, file, image_size(file), "", None, corners, index, kind or ""))
    return Dataset(tuple(assign_clips(samples)), labelled, "CSV", own_corners=True)
