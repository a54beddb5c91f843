"""Decoding videos from start to end, upright and as 8-bit RGB."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ldrdeploy.core.errors import DataError
from ldrdeploy.data.images import MAX_PIXELS, over_pixel_limit, reuse_frame_memory
from ldrdeploy.geometry import Size

VIDEO_SUFFIXES = frozenset({".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".3gp", ".mpg"})
_WHOLE, _SPARE_FRAMES = 0.9, 5
"""A video counts as complete if it has this share of its stated frames, less the spare ones.

An intact video can fall a little short, if its sound runs longer or its start was trimmed.
"""


def is_video(name: Path | str) -> bool:
    return Path(name).suffix.lower() in VIDEO_SUFFIXES


class Video:
    """A video that is only read forwards, because seeking by frame number is not exact."""

    def __init__(self, path: Path) -> None:
        reuse_frame_memory()
        self.path = path
        # Given a string, OpenCV crashes on a name that is not UTF-8.
        name: Any = bytes(path.absolute())
        self._capture = cv2.VideoCapture(name, cv2.CAP_FFMPEG)
        if not self._capture.isOpened():
            raise DataError(f"{path} is not a video, or is damaged.")
        self._capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        if math.prod(self.size) > MAX_PIXELS:
            raise over_pixel_limit(path)
        self.position = 0
        """The number of the next frame, from 0."""

    @property
    def size(self) -> Size:
        get = self._capture.get
        return int(get(cv2.CAP_PROP_FRAME_WIDTH)), int(get(cv2.CAP_PROP_FRAME_HEIGHT))

    @property
    def seconds(self) -> float:
        """The timestamp of the frame that was read last."""
        return self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000

    def frames(self, step: int = 1) -> Iterator[tuple[int, NDArray[np.uint8]]]:
        """Every `step`th frame, with its position; and then an error, if the file is cut off."""
        get, seconds = self._capture.get, 0.0
        while self._advance():
            seconds = self.seconds
            if (self.position - 1) % step == 0:
                yield self.position - 1, self._pixels()
        # With a variable frame rate the stated count is only an estimate. So a video counts as cut
        # off only if its duration falls short too.
        stated = get(cv2.CAP_PROP_FRAME_COUNT)
        if max(self.position, seconds * get(cv2.CAP_PROP_FPS)) + _SPARE_FRAMES < _WHOLE * stated:
            raise DataError(
                f"{self.path} is cut off, or damaged: it ends after {self.position} of the "
                f"{stated:.0f} frames that it states."
            )

    def read(self, position: int) -> NDArray[np.uint8]:
        """Read the frame at `position`, which must not be before the last one read."""
        while self.position <= position:
            if not self._advance():
                raise DataError(
                    f"{self.path} ends after {self.position} frames, but its labels go on."
                )
        return self._pixels()

    def require(self, position: int) -> None:
        """Raise an error if there is no such frame.

        Only a frame beyond the header's count is checked.
        """
        if position >= self._capture.get(cv2.CAP_PROP_FRAME_COUNT):
            self.read(position)

    def count(self) -> int:
        """Run to the end to count the frames: a header's count is only an estimate."""
        while self._advance():
            pass
        return self.position

    def _advance(self) -> bool:
        found = self._capture.grab()
        if not found and self.position == 0:
            raise DataError(f"{self.path} holds no frame that can be decoded.")
        self.position += found
        return found

    def _pixels(self) -> NDArray[np.uint8]:
        found, bgr = self._capture.retrieve()
        if not found:
            raise DataError(f"{self.path} is damaged at frame {self.position - 1}.")
        return np.asarray(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB), np.uint8)
