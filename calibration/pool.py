"""Training frames, kept on the training device so that a step waits for no decoding or drawing."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from ldrdeploy.data import Dataset, frames
from ldrdeploy.errors import DataError
from ldrdeploy.geometry import order_by_position
from ldrdeploy.progress import track
from ldrdeploy.sample import scene

Batch = tuple[Tensor, Tensor, Tensor]
"""uint8 frames (B, H, W, 3), corners (B, 4, 2) as fractions, and classes (B)."""

_OVERSIZE = 10 / 7
"""Frames are stored larger than the model's input, so that zooming in does not blur them."""
_NO_CORNERS = np.zeros((4, 2))


class Pool:
    """A ring of frames, in which the newest replace the oldest."""

    def __init__(self, capacity: int, input_size: tuple[int, int], device: torch.device) -> None:
        width, height = self.size = (int(input_size[0] * _OVERSIZE), int(input_size[1] * _OVERSIZE))
        self.device, self.capacity, self.added = device, capacity, 0
        self._columns = (
            torch.empty((capacity, height, width, 3), dtype=torch.uint8, device=device),
            torch.empty((capacity, 4, 2), device=device),
            torch.empty(capacity, dtype=torch.int64, device=device),
        )

    def add(self, batch: Batch) -> None:
        places = (torch.arange(len(batch[0]), device=self.device) + self.added) % self.capacity
        for column, values in zip(self._columns, batch, strict=True):
            column[places] = values.to(self.device, column.dtype, non_blocking=True)
        self.added += len(places)

    def draw(self, size: int) -> Batch:
        places = torch.randint(min(self.added, self.capacity), (size,), device=self.device)
        images, corners, classes = (column[places] for column in self._columns)
        return images, corners, classes


def class_count(dataset: Dataset) -> int:
    return max(2, *((sample.class_index or 0) + 1 for sample in dataset))


@contextmanager
def labelled(dataset: Dataset, size: tuple[int, int], device: torch.device) -> Iterator[Pool]:
    """Every frame of `dataset`. Labels with no fixed first corner get the image's top-left."""
    if all(sample.corners is None for sample in dataset):
        raise DataError("No frame has a labelled document, so there is nothing to learn from.")
    pool = Pool(len(dataset), size, device)
    for frame in track(frames(dataset, pool.size), "Reading frames", len(dataset)):
        corners, kind = frame.truth, frame.sample.class_index or 1
        if corners is None:
            corners, kind = _NO_CORNERS, 0
        elif not dataset.own_corners:
            corners = order_by_position(corners)
        pool.add((torch.tensor(frame.rgb)[None], torch.tensor(corners)[None], torch.tensor([kind])))
    yield pool


@contextmanager
def generated(
    capacity: int, size: tuple[int, int], device: torch.device, seed: int
) -> Iterator[Pool]:
    """A pool that all cores but one keep refilling with new scenes."""
    pool, done = Pool(capacity, size, device), threading.Event()
    workers, pinned = max(1, (os.cpu_count() or 1) - 1), device.type == "cuda"
    scenes = _Scenes(pool.size, seed)
    batches = iter(DataLoader(scenes, min(64, capacity), num_workers=workers, pin_memory=pinned))
    pool.add(next(batches))

    def refill() -> None:
        while not done.is_set():
            pool.add(next(batches))

    thread = threading.Thread(target=refill)
    thread.start()
    try:
        yield pool
    finally:
        done.set()
        thread.join()


class _Scenes(IterableDataset):
    def __init__(self, size: tuple[int, int], seed: int) -> None:
        self.size, self.seed = size, seed

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray, int]]:
        os.nice(10)
        cv2.setNumThreads(0)
        worker = get_worker_info()
        for index in count():
            # A spawn key keeps these apart from the sample's own frames, whatever the seed.
            key = np.random.SeedSequence(self.seed, spawn_key=(worker.id if worker else 0, index))
            rgb, corners, kind = scene(np.random.default_rng(key), "varied")
            fractions = _NO_CORNERS if corners is None else corners / rgb.shape[1::-1]
            yield cv2.resize(rgb, self.size), fractions.astype(np.float32), kind
