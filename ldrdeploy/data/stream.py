"""A dataset's frames at the model's size: in order, decoded on all cores, in bounded memory."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import cycle
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from ldrdeploy.data import masks
from ldrdeploy.data.dataset import Dataset, Sample
from ldrdeploy.data.images import read_image
from ldrdeploy.data.resize import resize as resize_image
from ldrdeploy.data.video import Video
from ldrdeploy.geometry import Points, Size

_DECODING_BYTES = 512 << 20
"""How much memory all the images that are being decoded may take together."""
_BYTES_PER_PIXEL = 10
_VIDEOS_AT_ONCE = 3
"""This is limited because each video decoder has threads and buffers of its own."""
_WAITING_BYTES = 96 << 20
"""How much memory the resized frames of later videos may take while they wait for their turn."""

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Frame:
    sample: Sample
    rgb: NDArray[np.uint8]
    """(height, width, 3)."""

    @property
    def size(self) -> Size:
        """Before resizing."""
        return self.sample.size

    @property
    def truth(self) -> Points | None:
        """The labelled corners, as fractions of width and height."""
        return None if self.sample.corners is None else self.sample.corners / self.size

    def mask(self, size: Size) -> masks.Mask:
        """The labelled mask at `size`, drawn from the corners where there is nothing better."""
        if self.sample.mask:
            return masks.resize_mask(masks.read_mask(self.sample.mask), size)
        outline = self.sample.outline
        return masks.draw_mask(self.truth if outline is None else outline / self.size, size)


def frames(dataset: Dataset, size: Size | None, resize: str = "bilinear") -> Iterator[Frame]:
    """Yield every frame at `size`, or at its own, with a few more being decoded meanwhile."""
    workers = worker_count(sample.size for sample in dataset)
    videos = dict.fromkeys(sample.path for sample in dataset if sample.position is not None)
    ahead = 2 * workers
    if size and len(videos) > 1:
        ahead = max(ahead, min(1000, _WAITING_BYTES // (3 * size[0] * size[1])))

    def load(sample: Sample, decoder: _Decoder) -> Frame:
        rgb = decoder.read(sample)
        return Frame(sample, resize_image(rgb, size, resize) if size else np.ascontiguousarray(rgb))

    with ExitStack() as stack:

        def lane(threads: int) -> Callable[[Sample], Future[Frame]]:
            pool, decoder = stack.enter_context(ThreadPoolExecutor(threads)), _Decoder()
            return lambda sample: pool.submit(load, sample, decoder)

        # A video can only be decoded in order, so all of its frames go to the same thread.
        images, others = lane(workers), [lane(1) for _ in range(min(workers, _VIDEOS_AT_ONCE))]
        lanes = dict(zip(videos, cycle(others)))
        yield from read_ahead((lanes.get(s.path, images)(s) for s in dataset), ahead)


def read_ahead(started: Iterable[Future[Result]], count: int) -> Iterator[Result]:
    """The results in order, while at most `count` more are being worked on."""
    pending: deque[Future[Result]] = deque()
    try:
        for future in started:
            pending.append(future)
            if len(pending) > count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def read_frame(sample: Sample) -> NDArray[np.uint8]:
    """One frame at its full size."""
    return np.ascontiguousarray(_Decoder().read(sample))


def worker_count(sizes: Iterable[Size]) -> int:
    """A thread per core, or fewer where images of these sizes would take too much memory."""
    pixels = max((width * height for width, height in sizes), default=1)
    return max(1, min(os.cpu_count() or 1, _DECODING_BYTES // (pixels * _BYTES_PER_PIXEL)))


class _Decoder:
    """Keeps the last video open, so that its frames cost one pass when they are read in order."""

    def __init__(self) -> None:
        self._video: Video | None = None

    def read(self, sample: Sample) -> NDArray[np.uint8]:
        if sample.position is None:
            return read_image(sample.path)
        video = self._video
        if video is None or video.path != sample.path or video.position > sample.position + 1:
            video = self._video = Video(sample.path)
        return video.read(sample.position)
