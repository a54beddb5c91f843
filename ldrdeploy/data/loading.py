"""Loads and checks a dataset, given the path of a label file or a folder."""

import logging
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ldrdeploy.core.errors import DataError
from ldrdeploy.core.progress import track
from ldrdeploy.data.dataset import Dataset, Sample
from ldrdeploy.data.files import Tree, fold, is_media
from ldrdeploy.data.formats import READERS, mask_images, recognise, yolo, yolo_splits
from ldrdeploy.data.images import image_header
from ldrdeploy.data.label_file import LabelFile, UnreadableFile
from ldrdeploy.data.labels import Label, Notes, some
from ldrdeploy.data.repeats import assign_clips
from ldrdeploy.data.resolving import resolve
from ldrdeploy.data.video import Video, is_video

logger = logging.getLogger(__name__)

_LABEL_SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".xml", ".csv.gz")
_FORMATS = ", ".join([*READERS, mask_images.NAME])


def load_dataset(path: Path | str, *, labelled: bool = True) -> Dataset:
    """Read a label file, or a folder that holds labels of one format.

    With `labelled=False`, a folder gives all its images and all frames of its videos, and a label
    file only says which frames to take.
    """
    if not Path(path).exists():
        raise DataError(f"{path} does not exist.")
    path = Path(os.path.abspath(path))  # noqa: PTH100 (links are kept, and `..` is not)
    if not labelled and (path.is_dir() or is_media(path.name)):
        return _unlabelled(path)
    dataset = _labelled(path)
    if labelled:
        return dataset
    bare = (Sample(s.name, s.path, s.size, s.clip, s.position) for s in dataset)
    return replace(dataset, samples=tuple(bare), labelled=False, own_corners=False)


def _labelled(path: Path) -> Dataset:
    notes = Notes()
    if yolo_splits.is_split(path):
        name, (labels, tree) = yolo.NAME, yolo_splits.read(path, notes)
    else:
        tree = Tree.around(path if path.is_dir() else path.parent)
        name, labels = (_read_folder if path.is_dir() else _read_file)(path, tree, notes)
        if name == yolo.NAME:
            labels = yolo.settle(labels)
    if not labels:
        raise DataError(f"{path} is in the format of {name}, but lists no frames with labels.")
    logger.debug("Format of %s: %s, with %d labels", path, name, len(labels))
    logger.debug("Looking for the labelled frames under %s", tree.root)
    samples, own_corners = resolve(labels, tree, notes)
    if path.is_dir():
        for file in _without_labels(samples, tree):
            if name == yolo.NAME and not is_video(file):
                notes.add(yolo_splits.NO_LABEL, tree.name(file))
                samples.append(replace(_frames_of(file, tree)[0], class_index=0))
            else:
                notes.add("Files without a label were left out", tree.name(file))
    return Dataset(tuple(assign_clips(samples)), True, name, own_corners, notes.sentences())


def _without_labels(samples: Sequence[Sample], tree: Tree) -> list[Path]:
    """The other images and videos in the folders that the samples come from."""
    used = {sample.path for sample in samples}
    folders = {file.parent for file in used}
    beside = [file for file in tree.media if file.parent in folders and file not in used]
    return [file for file in beside if file not in tree.masks]


def _read_file(path: Path, tree: Tree, notes: Notes) -> tuple[str, list[Label]]:
    found = None if is_media(path.name) else recognise(LabelFile(path, tree.name(path), notes))
    if found is None:
        raise DataError(f"{path} holds no labels. These formats are read: {_FORMATS}.")
    return found


def _read_folder(folder: Path, tree: Tree, notes: Notes) -> tuple[str, list[Label]]:
    inside = Tree(folder) if folder != tree.root else tree
    labels: dict[str, list[Label]] = defaultdict(list)
    files: dict[str, list[Path]] = defaultdict(list)
    others: dict[Path, UnreadableFile | None] = {}
    candidates = [file for file in inside.files if file.name.lower().endswith(_LABEL_SUFFIXES)]
    for file in track(candidates, "Reading label files"):
        try:
            found = recognise(LabelFile(file, tree.name(file), notes))
        except UnreadableFile as fault:
            others[file] = fault
            continue
        if found:
            labels[found[0]] += found[1]
            files[found[0]].append(file)
        else:
            others[file] = None
    if len(files) > 1:
        kinds = [f"{name} in {tree.name(paths[0])}" for name, paths in files.items()]
        raise DataError(f"{folder} holds several kinds of labels: {some(kinds)}. Name one file.")
    _check_passed_over(others, [file for paths in files.values() for file in paths], tree, notes)
    if labels:
        return labels.popitem()
    if masks := [file for file in inside.files if file in tree.masks]:
        return mask_images.NAME, mask_images.read(masks, tree)
    tried = f" (not in {some([tree.name(file) for file in others])})" if others else ""
    raise DataError(
        f"{folder} holds no labels{tried}. These formats are read: {_FORMATS}. "
        "To gate without labels, pass --no-labels."
    )


def _check_passed_over(
    others: dict[Path, UnreadableFile | None], read: Sequence[Path], tree: Tree, notes: Notes
) -> None:
    """Check the files that no reader accepted, since one may be a damaged label file."""
    suffixes, folders = {file.suffix.lower() for file in read}, {file.parent for file in read}
    for file, fault in others.items():
        alike = file.suffix.lower() in suffixes
        if fault and (alike or not (read or tree.masks)):
            raise fault
        # An empty text file is how YOLO says "no document".
        if not alike or (file.suffix.lower() == ".txt" and LabelFile(file, "", notes).is_blank):
            continue
        if file.parent in folders and fold(file.stem) in tree.stems:
            raise DataError(f"{tree.name(file)} is not in the format of the labels beside it.")
        notes.add("Files that hold no labels were passed over", tree.name(file))


def _unlabelled(path: Path) -> Dataset:
    notes = Notes()
    tree = Tree(path if path.is_dir() else path.parent)
    samples = []
    for file in track(tree.media if path.is_dir() else [path], "Reading frames"):
        if path.is_dir() and file in tree.masks:
            notes.add("Mask images were left out", tree.name(file))
        else:
            samples += _frames_of(file, tree)
    if not samples:
        raise DataError(f"{path} holds no images or videos.")
    logger.debug("Found %d frames without labels in %s", len(samples), path)
    return Dataset(tuple(assign_clips(samples)), labelled=False, notes=notes.sentences())


def _frames_of(file: Path, tree: Tree) -> list[Sample]:
    name = tree.name(file)
    if not is_video(file):
        return [Sample(name, file, image_header(file)[0], "")]
    video = Video(file)
    size = video.size
    return [Sample(f"{name}#{index}", file, size, name, index) for index in range(video.count())]
