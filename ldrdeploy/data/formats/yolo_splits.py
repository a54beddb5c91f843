"""The images that a YOLO data.yaml names for validation, each with its label file.

A split is a folder of images, a text file that lists images, or a list of those.
"""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from ldrdeploy.core.errors import DataError
from ldrdeploy.core.progress import track
from ldrdeploy.data.files import Finder, Tree, fold, is_media, walk
from ldrdeploy.data.formats import yolo
from ldrdeploy.data.label_file import LabelFile
from ldrdeploy.data.labels import Label, Notes
from ldrdeploy.data.video import is_video

NO_LABEL = "In YOLO, an image without a label has no document"
_VALIDATION = ("val", "valid", "validation")


def is_split(path: Path) -> bool:
    """Whether a file is a data.yaml, or a list of images such as val.txt."""
    if not path.is_file() or path.suffix.lower() not in (".yaml", ".yml", ".txt"):
        return False
    if path.suffix.lower() != ".txt":
        return True
    lines = _listed(path).values()
    return bool(lines) and all(map(is_media, lines))


def read(path: Path, notes: Notes) -> tuple[list[Label], Tree]:
    """The labels of the split, and the folder that holds both them and their images."""
    description = None if path.suffix.lower() == ".txt" else yolo.read_description(path)
    parts = [path] if description is None else _validation_parts(path, description, notes)
    folders = [part for part in parts if part.is_dir()]
    images = [image for part in parts for image in _images(part, path.parent)]
    files = _label_files(images)
    if not files:
        raise DataError(
            f"{path} names {len(images)} images, but none has a label file. That of "
            "images/val/a.jpg is labels/val/a.txt, or else lies beside it."
        )
    tree = Tree(Path(os.path.commonpath([file.parent for file in (*images, *files.values())])))
    labels = []
    for image in track(images, "Reading label files"):
        name = tree.name(image)
        label = _label(files[image], tree, notes) if image in files else None
        if label is None:
            notes.add(NO_LABEL, name)
        labels.append(replace(label or Label(path, name, name), image=name, paths=[str(image)]))
    # A label file whose image is gone is kept, so that the missing image is reported.
    others = {file for folder in folders for file in _texts(_labels_folder(folder))}
    for file in sorted(others - set(files.values())):
        labels += yolo.read(LabelFile(file, tree.name(file), notes)) or ()
    labels.sort(key=lambda label: not label.shapes)
    return yolo.settle(labels, description), tree


def _validation_parts(path: Path, description: yolo.Description, notes: Notes) -> list[Path]:
    split = next((key for key in _VALIDATION if description.get(key)), None)
    if split is None:
        # CVAT names each split after its subset, and a task on its own is exported as `train`.
        splits = [
            key
            for key, value in description.items()
            if value and (key in ("train", "test") or str(value).lower().endswith(".txt"))
        ]
        if len(splits) != 1:
            raise DataError(f"{path} has no `val`. Pass the folder of labels, or a list of images.")
        split = splits[0]
        notes.add(f"There is no `val` split, so `{split}` was read", path.name)
    entries = description[split] if isinstance(description[split], list) else [description[split]]
    root = path.parent / str(description.get("path") or "").replace("\\", "/")
    return [_locate(str(entry), root, path) for entry in entries]


def _locate(entry: str, root: Path, description: Path) -> Path:
    """Find a folder or list that a data.yaml names.

    Shorter forms of the path are tried too, because datasets get moved, and because Roboflow writes
    ../valid/images for a folder beside the data.yaml.
    """
    parts = entry.replace("\\", "/").split("/")
    # The last name alone is not tried for a folder: `images` may be another split's.
    starts = range(len(parts) if entry.lower().endswith(".txt") else max(1, len(parts) - 1))
    moved = [description.parent.joinpath(*parts[start:]) for start in starts]
    beside = description.parent / "/".join(parts).lstrip("./")
    for candidate in (root / "/".join(parts), beside, *moved):
        if candidate.exists():
            return Path(os.path.normpath(candidate))
    raise DataError(f"{description} names {entry} for validation, which does not exist.")


def _images(part: Path, home: Path) -> list[Path]:
    if part.is_dir():
        tree = Tree(part)
        return [file for file in tree.media if not is_video(file) and file not in tree.masks]
    root = home if part.is_relative_to(home) else part.parent
    find, images = Finder(Tree(root)), []
    for number, line in _listed(part).items():
        origin = f"{part.name}, line {number}"
        image = find(Label(part, origin, line))
        if image is None:
            raise DataError(f"{origin}: the image {line} is not in {root}.")
        images.append(image)
    return images


def _listed(path: Path) -> dict[int, str]:
    """The entries of a list of images, by line number."""
    lines = (line.strip().strip('"') for line in LabelFile(path, path.name, Notes()).lines)
    return {n: line for n, line in enumerate(lines, 1) if line and not line.startswith("# ")}


def _label_files(images: Sequence[Path]) -> dict[Path, Path]:
    """Each image's label file, if it has one."""

    @cache
    def by_stem(folder: Path) -> dict[str, Path]:
        texts = _texts(_labels_folder(folder), below=False) or _texts(folder, below=False)
        return {fold(file.stem): file for file in texts}

    found = {image: by_stem(image.parent).get(fold(image.stem)) for image in images}
    return {image: file for image, file in found.items() if file}


def _labels_folder(folder: Path) -> Path:
    """The same path, with its last `images` replaced by `labels`."""
    for home in (folder, *folder.parents):
        if fold(home.name) == "images":
            beside = (other for other in home.parent.iterdir() if fold(other.name) == "labels")
            return next(beside, home) / folder.relative_to(home)
    return folder


def _texts(folder: Path, below: bool = True) -> list[Path]:
    if not folder.is_dir():
        return []
    files = walk(folder) if below else folder.iterdir()
    return [file for file in files if file.suffix.lower() == ".txt"]


def _label(file: Path, tree: Tree, notes: Notes) -> Label | None:
    source = LabelFile(file, tree.name(file), notes)
    if source.is_blank:
        return None
    labels = yolo.read(source)
    if labels is None:
        raise DataError(f"{source.name} is not in the format of YOLO labels.")
    return labels[0]
