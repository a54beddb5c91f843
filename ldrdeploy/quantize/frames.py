"""Calibration frames, kept on disk so that any number of them can be read again and again."""

import os
import tempfile
import weakref
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from ldrdeploy.core.errors import DataError

Image = NDArray[np.uint8]
"""(height, width, 3) at the model's input size."""


class FrameStore:
    """A nameless temporary file of frames, which goes when the store or the process does."""

    def __init__(self, frames: Iterable[Image], height: int, width: int) -> None:
        self._shape = (height, width, 3)
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        # Closing the buffer would write what it holds, which fails again on a full disk.
        weakref.finalize(self, self._file.raw.close)
        self._count = 0
        for frame in frames:
            if frame.shape != self._shape or frame.dtype != np.uint8:
                raise DataError(
                    f"Calibration frame {self._count + 1} is {frame.dtype} {frame.shape}; "
                    f"the model takes uint8 {self._shape}."
                )
            self._file.write(frame.tobytes())
            self._count += 1
        if not self._count:
            raise DataError("There are no frames to calibrate on.")
        self._file.flush()

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> Image:
        size = int(np.prod(self._shape))
        pixels = os.pread(self._file.fileno(), size, index * size)
        return np.frombuffer(pixels, np.uint8).reshape(self._shape)

    def __iter__(self) -> Iterator[Image]:
        return map(self.__getitem__, range(self._count))

    def spread(self, limit: int) -> list[int]:
        """The indices of at most `limit` evenly spaced frames."""
        count = min(limit, self._count)
        return [step * self._count // count for step in range(count)]

    def sample(self, limit: int) -> list[Image]:
        return [self[index] for index in self.spread(limit)]
