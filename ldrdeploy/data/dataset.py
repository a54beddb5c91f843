"""A dataset: the paths, sizes and labels of frames, without their pixels."""

import hashlib
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from ldrdeploy.data.likeness import Signature
from ldrdeploy.geometry import Points, Size


@dataclass(frozen=True, eq=False, slots=True)
class Sample:
    """An image, or one frame of a video."""

    name: str
    """What to call the frame in a report. It is never an absolute path."""
    path: Path
    size: Size
    """The width and height of the upright image, after EXIF or video rotation."""
    clip: str
    """The same for all frames of one video. For a single photo, this is the photo's name."""
    position: int | None = None
    """The frame's place in the video at `path`, from 0."""
    corners: Points | None = None
    """tl, bl, br, tr in the frame's pixels; None where there is no document, or no label."""
    class_index: int | None = None
    """The model's class, where the labels give one. It is 0 where there is no document."""
    class_name: str = ""
    """The kind of document, for tables by class."""
    mask: Path | None = None
    outline: Points | None = None
    """A labelled polygon of more than four points. `corners` are fitted to it, or to `mask`."""
    picture: str = ""
    """The same for all copies of one frame. `find_repeats` sets this and the next two fields."""
    stated_clip: str = ""
    """The clip that the labels state, in a normal form; empty where they state none."""
    signature: Signature | None = None

    @property
    def key(self) -> str:
        """A hash of the content, which is equal for copies of a frame."""
        digest = _digest(self.path)
        return digest if self.position is None else f"{digest}#{self.position}"


@dataclass(frozen=True, eq=False)
class Dataset:
    samples: tuple[Sample, ...]
    labelled: bool = True
    format: str = "images"
    own_corners: bool = False
    """Whether labels are known to start at the document's own top-left corner.

    Otherwise they may start at whichever is top-left in the image, or wherever the annotator
    clicked first. Either way, they run round the document in the direction of tl, bl, br, tr.
    """
    notes: tuple[str, ...] = ()
    """Sentences for the user about the assumptions and corrections that were made while reading."""

    def __len__(self) -> int:
        return len(self.samples)

    def __iter__(self) -> Iterator[Sample]:
        return iter(self.samples)

    def __getitem__(self, index: int) -> Sample:
        return self.samples[index]

    @property
    def by_position(self) -> bool:
        """Whether (nearly) every label starts at the corner that is top-left in the image.

        Then either all documents are upright or the labels ignore which way up they are, and a
        model that starts at another corner on some of the frames may well be right.
        """
        corners = np.array([s.corners for s in self if s.corners is not None]).reshape(-1, 4, 2)
        # Tools disagree on which corner is top-left when a document stands near 45 degrees.
        top = corners[:, 3] - corners[:, 0] + corners[:, 2] - corners[:, 1]
        level = np.abs(np.arctan2(top[:, 1], top[:, 0])) < np.radians(60)
        first = corners.sum(-1).argmin(-1) == 0
        return bool((level | first).sum() >= 0.98 * len(corners))

    def subset(self, indices: Iterable[int]) -> "Dataset":
        return replace(self, samples=tuple(self.samples[index] for index in indices))

    def spread(self, count: int) -> list[int]:
        """The indices of at most `count` frames, evenly spaced."""
        count = min(count, len(self))
        return [(2 * step + 1) * len(self) // (2 * count) for step in range(count)]

    def keys(self) -> list[str]:
        """Every sample's key, hashed on all cores."""
        with ThreadPoolExecutor() as pool:
            list(pool.map(_digest, {sample.path for sample in self}))
        return [sample.key for sample in self]

    def fingerprint(self) -> str:
        """A hash of the frames, their order, clips and labels, wherever the files are kept."""
        digest = hashlib.sha256(repr((self.labelled, self.own_corners)).encode())
        clips: dict[str, int] = {}
        for key, sample in zip(self.keys(), self, strict=True):
            shapes = [s.tolist() for s in (sample.corners, sample.outline) if s is not None]
            clip = clips.setdefault(sample.clip, len(clips))
            mask = sample.mask and _digest(sample.mask)
            record = (key, clip, shapes, mask, sample.class_index, sample.class_name)
            digest.update(repr(record).encode())
        return digest.hexdigest()


def _digest(path: Path) -> str:
    status = path.stat()
    return _digest_of_version(path, (status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@lru_cache(maxsize=1 << 20)
def _digest_of_version(path: Path, version: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]
