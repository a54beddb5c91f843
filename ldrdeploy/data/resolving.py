"""Matches labels with their images. A doubtful label gets a note, and a wrong one is refused."""

import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ldrdeploy.core.errors import DataError
from ldrdeploy.core.progress import track
from ldrdeploy.data import outlines
from ldrdeploy.data.dataset import Sample
from ldrdeploy.data.files import Finder, Tree
from ldrdeploy.data.images import image_header
from ldrdeploy.data.labels import Label, Notes, Shape
from ldrdeploy.data.video import Video, is_video
from ldrdeploy.geometry import Size

_FAULTS_SHOWN = 5


def resolve(labels: Sequence[Label], tree: Tree, notes: Notes) -> tuple[list[Sample], bool]:
    """A sample for each labelled frame, and whether all start at the document's own top-left."""
    resolver, faults = _Resolver(tree, notes), []
    for label in track(labels, "Reading labels"):
        try:
            resolver.add(label)
        except DataError as fault:
            faults.append(str(fault))
    if faults:
        more = len(faults) - _FAULTS_SHOWN
        ending = [f"...and {more} more, of {len(labels)} labels."] if more > 0 else []
        raise DataError("\n".join(faults[:_FAULTS_SHOWN] + ending))
    return resolver.finish(), resolver.own_corners


class _Resolver:
    def __init__(self, tree: Tree, notes: Notes) -> None:
        self.tree = tree
        self.notes = notes
        self.own_corners = True
        self._find = Finder(tree)
        self._frames: dict[tuple[Path, int | None], tuple[Sample, str]] = {}
        self._videos: dict[Path, Size] = {}
        self._first_in_fractions: dict[bool, str] = {}
        self._missing: set[tuple[Path, str]] = set()
        self._out_of_view: list[str] = []
        self._rotation = outlines.RotationCheck()

    def add(self, label: Label) -> None:
        path = self._find(label)
        if path is None and label.may_be_deleted:
            self.notes.add(
                "Frames with no image and no shape were left out as deleted", label.origin
            )
            return
        if path is None:
            if (label.file, label.image) in self._missing:
                return
            self._missing.add((label.file, label.image))
            kind = "image" if label.position is None else "video"
            raise DataError(f"{label.origin}: the {kind} {label.image} is not in {self.tree.root}.")
        sample, orientation = self._frame(label, path)
        if shape := outlines.document_shape(label, self.notes):
            sample = self._with_document(sample, orientation, shape, label)
        elif label.class_index:
            raise DataError(
                f"{label.origin}: {label.image} has class {label.class_index} but no corners. "
                "A frame without a document has class 0."
            )
        earlier, origin = self._frames.setdefault((path, sample.position), (sample, label.origin))
        if earlier is not sample:
            if _content(earlier) != _content(sample):
                raise DataError(f"{label.origin}: {sample.name} has another label at {origin}.")
            self.notes.add("Labels that were given twice count once", label.origin)

    def finish(self) -> list[Sample]:
        self._rotation.finish()
        samples = [sample for sample, _ in self._frames.values()]
        if not samples:
            raise DataError(f"None of the labelled frames is in {self.tree.root}.")
        if len(self._out_of_view) > sum(sample.corners is not None for sample in samples):
            raise DataError(
                f"Most documents lie wholly outside their images, as at {self._out_of_view[0]}. "
                "Were the images resized after they were labelled?"
            )
        order = {path: index for index, (path, _) in enumerate(self._frames)}
        samples.sort(key=lambda sample: (order[sample.path], sample.position))
        for last in {sample.path: sample for sample in samples}.values():
            if last.position is not None:
                Video(last.path).require(last.position)
        return samples

    def _frame(self, label: Label, path: Path) -> tuple[Sample, int]:
        """The frame as if it held no document, and its EXIF orientation."""
        name = self.tree.name(path)
        if not is_video(path):
            size, orientation = image_header(path)
            return Sample(name, path, size, label.clip, class_index=0), orientation
        if label.position is None:
            raise DataError(f"{label.origin}: {name} is a video, but no frame of it is named.")
        if path not in self._videos:
            self._videos[path] = Video(path).size
        frame = f"{name}#{label.position}"
        size, clip = self._videos[path], label.clip or name
        return Sample(frame, path, size, clip, label.position, class_index=0), 1

    def _with_document(self, frame: Sample, orientation: int, shape: Shape, label: Label) -> Sample:
        self._check_units(shape, label)
        self._rotation.add(shape, label, frame.size, orientation)
        points = outlines.to_pixels(shape, label, frame.size, orientation, self.notes)
        corners, own_corners = outlines.to_corners(points, shape, label, self.notes)
        if not outlines.is_in_view(corners, frame.size):
            self.notes.add("Documents wholly outside the frame count as none", label.origin)
            self._out_of_view.append(label.origin)
            return frame
        self.own_corners &= own_corners
        return replace(
            frame,
            corners=corners,
            class_index=label.class_index,
            class_name=unicodedata.normalize("NFKC", shape.name).strip(),
            mask=label.mask,
            outline=points if len(points) > 4 and len(np.unique(points, axis=0)) > 4 else None,
        )

    def _check_units(self, shape: Shape, label: Label) -> None:
        fractions = outlines.in_fractions(shape)
        first = next(iter(self._first_in_fractions), fractions)
        self._first_in_fractions.setdefault(fractions, label.origin)
        if fractions != first:
            units = ("pixels", "fractions")
            raise DataError(
                f"{label.origin} is in {units[fractions]}, but {self._first_in_fractions[first]} "
                f"is in {units[first]}. Use one or the other."
            )
        if fractions and not label.mask:
            self.notes.add("Coordinates were read as fractions of the image's size", label.origin)


def _content(sample: Sample) -> object:
    return sample.class_index, None if sample.corners is None else sample.corners.round(1).tolist()
