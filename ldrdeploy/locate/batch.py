"""Locating documents in many files: a record for each frame, and pictures if they are wanted."""

import io
import math
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ldrdeploy.core.errors import DataError, InputError, explain
from ldrdeploy.core.files import BLANK_CHECKSUM, check_files, has_checksum, write_file
from ldrdeploy.data.files import Tree
from ldrdeploy.data.images import MAX_PIXELS, image_header, read_image
from ldrdeploy.data.stream import read_ahead, worker_count
from ldrdeploy.data.video import Video, is_video
from ldrdeploy.geometry import Size
from ldrdeploy.locate.document import Document
from ldrdeploy.locate.images import LONGEST_SIDE
from ldrdeploy.locate.locator import Locator
from ldrdeploy.locate.overlay import overlay
from ldrdeploy.locate.tracker import Tracker

Record = dict[str, Any]

_OVERLAY, _CROP = ".overlay.jpg", ".crop.jpg"


def list_inputs(paths: Sequence[Path]) -> list[Path]:
    """Each file once, with every folder replaced by the images and videos in it.

    The pictures that an earlier run wrote into such a folder are left out.
    """
    files: list[Path] = []
    for path in paths:
        if not path.is_dir():
            files.append(path)
        elif found := [file for file in Tree(path).media if not _is_our_picture(file)]:
            files += found
        else:
            raise DataError(f"{path} holds no images or videos.")
    return list(dict.fromkeys(files))


class _Located(NamedTuple):
    place: Record
    rgb: NDArray[np.uint8]
    stem: str
    seconds: float | None
    """The timestamp in a video, or None for an image."""
    document: Document


@dataclass(frozen=True)
class Batch:
    locator: Locator
    rotation: int = 0
    every: int = 1
    """Only every Nth frame of a video is looked at."""
    guide: Sequence[float] | None = None
    overlays: Path | None = None
    crops: Path | None = None
    crop_size: Size | None = None
    track: bool = False
    """Whether to follow the document through each video."""

    def run(self, files: Sequence[Path]) -> Iterator[Record]:
        """Yield a record for each frame, in order. An unreadable file gives one with `error`."""
        if self.crop_size and not _fits(self.crop_size):
            raise InputError("--crop-size is larger than an image can be.")
        check_files(self._pictures(files), files)
        workers = worker_count(_sizes(files))
        with ThreadPoolExecutor(workers) as pool:
            # Frames are located side by side, tracked in order, and drawn side by side again.
            located = read_ahead(self._locate(files, pool), workers)
            frames = _tracked(located) if self.track else located
            yield from read_ahead((pool.submit(self._record, one) for one in frames), workers)

    def _pictures(self, files: Sequence[Path]) -> Iterator[Path]:
        """Where pictures may go. For a video: its first frame's, and those that exist already."""
        for folder, ending in ((self.overlays, _OVERLAY), (self.crops, _CROP)):
            if folder is None:
                continue
            for file, stem in zip(files, _stems(files), strict=True):
                if is_video(file):
                    yield folder / f"{_frame_stem(stem, 0)}{ending}"
                    yield from (folder / stem).glob(f"{'[0-9]' * 6}{ending}")
                else:
                    yield folder / f"{stem}{ending}"

    def _locate(
        self, files: Sequence[Path], pool: ThreadPoolExecutor
    ) -> Iterator[Future[_Located | Record]]:
        for file, stem in zip(files, _stems(files), strict=True):
            if not is_video(file):
                yield pool.submit(self._image, file, stem)
                continue
            try:
                video = Video(file)
                for position, rgb in video.frames(self.every):
                    place = {"file": str(file), "frame": position}
                    name = _frame_stem(stem, position)
                    yield pool.submit(self._frame, place, rgb, name, video.seconds)
            except DataError as error:
                yield pool.submit(_failure, file, error)

    def _image(self, file: Path, stem: str) -> _Located | Record:
        try:
            return self._frame({"file": str(file)}, read_image(file), stem, None)
        except DataError as error:
            return _failure(file, error)

    def _frame(
        self, place: Record, rgb: NDArray[np.uint8], stem: str, seconds: float | None
    ) -> _Located:
        return _Located(place, rgb, stem, seconds, self.locator(rgb, self.rotation))

    def _record(self, located: _Located | Record) -> Record:
        """Describe a frame and write its pictures. A file's failure is a record already."""
        if not isinstance(located, _Located):
            return located
        place, rgb, stem, _, document = located
        record = {**place, "size": rgb.shape[1::-1], **self._describe(document)}
        if self.overlays:
            upright = np.rot90(overlay(rgb, document), -self.rotation // 90)
            record["overlay"] = _save(upright, self.overlays / f"{stem}{_OVERLAY}")
        if self.crops:
            record["crop"] = None
            if record["homography"] and _fits(self.crop_size or document.rectified_size):
                crop = document.rectify(rgb, self.crop_size)
                record["crop"] = _save(crop, self.crops / f"{stem}{_CROP}")
        return record

    def _describe(self, document: Document) -> Record:
        found = document.present and bool(np.isfinite(document.corners).all())
        matrix = document.homography(self.crop_size) if found else None
        record = {
            "present": document.present,
            "confidence": _number(document.confidence),
            "class": document.class_index,
            "scores": [_number(score) for score in document.scores],
            "corners": document.corners.round(3).tolist() if found else None,
            "certainty": [round(side, 3) for side in document.certainty] if found else None,
            "angle": round(document.angle, 2) if found else None,
            "orientation": document.orientation if found else None,
            "homography": None if matrix is None else matrix.tolist(),
        }
        if self.track:
            record["steady"] = document.steady
        if self.guide:
            record["distance"] = round(document.distance_to(self.guide), 3) if found else None
        return record


def _tracked(frames: Iterable[_Located | Record]) -> Iterator[_Located | Record]:
    """Pass each video's documents through a tracker of its own."""
    tracker = Tracker()
    for frame in frames:
        if isinstance(frame, _Located) and frame.seconds is not None:
            if frame.place["frame"] == 0:
                tracker.reset()
            yield frame._replace(document=tracker(frame.document, frame.seconds))
        else:
            yield frame


def _number(value: float) -> float | None:
    """Turn NaN into None, since JSON has no NaN."""
    return round(value, 6) if math.isfinite(value) else None


def _failure(file: Path, error: DataError) -> Record:
    return {"file": str(file), "error": str(error)}


def _fits(size: Size) -> bool:
    return max(size) <= LONGEST_SIDE and math.prod(size) <= MAX_PIXELS


def _sizes(files: Sequence[Path]) -> Iterator[Size]:
    for file in files:
        with suppress(DataError):
            yield Video(file).size if is_video(file) else image_header(file)[0]


def _stems(files: Sequence[Path]) -> list[str]:
    """Names for pictures: the inputs' paths below their common folder, which cannot collide."""
    full = [file.parent.resolve() / file.name for file in files]
    common = os.path.commonpath([file.parent for file in full])
    names = [file.relative_to(common) for file in full]
    taken = Counter(str(n).casefold() for name in names for n in {name, name.with_suffix("")})
    short = [str(name.with_suffix("")) for name in names]
    return [s if taken[s.casefold()] == 1 else str(n) for s, n in zip(short, names, strict=True)]


def _frame_stem(video_stem: str, position: int) -> str:
    return f"{video_stem}/{position:06}"


def _is_our_picture(file: Path) -> bool:
    return file.name.endswith((_OVERLAY, _CROP)) and file.is_file() and has_checksum(file)


def _save(rgb: NDArray[np.uint8], path: Path) -> str:
    Image.fromarray(rgb).save(jpeg := io.BytesIO(), "JPEG", quality=95, comment=BLANK_CHECKSUM)
    try:
        write_file(path, jpeg.getvalue())
    except OSError as error:
        raise InputError(f"A picture cannot be written. {explain(error)}") from None
    return str(path)
