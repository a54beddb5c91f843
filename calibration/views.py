"""Training batches, which worker processes make from labelled frames or generated scenes."""

import multiprocessing
import os
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import count

import cv2
import numpy as np
from numpy.random import Generator
from torch.utils.data import IterableDataset, get_worker_info

from calibration.augment import augment
from ldrdeploy.core.errors import DataError
from ldrdeploy.core.progress import track
from ldrdeploy.data import Dataset, frames
from ldrdeploy.geometry import UNIT_SQUARE, Size, order_by_position
from ldrdeploy.sample import paint, scene

Example = tuple[np.ndarray, np.ndarray, int]
"""uint8 RGB (H, W, 3), corners (4, 2) as fractions, and the class."""

_OVERSIZE = 10 / 7
"""Frames are stored larger than the model's input, so that zooming in does not blur them."""
_NO_CORNERS = UNIT_SQUARE
_SCENES_HELD = 6000
_PLAIN_SHARE = 0.08
_VIEWS_OF_A_SCENE = 25
"""Each scene is reused this often, since drawing one takes thirty times as long as augmenting it.
"""


class Views(IterableDataset):
    """Endless batches of views of `examples` or, without those, of ever new scenes."""

    def __init__(self, examples: Sequence[Example] | None, batch: int, seed: int) -> None:
        self.examples, self.batch, self.seed = examples, batch, seed
        self.size = multiprocessing.Array("i", (224, 224))
        """The views' width and height. The workers follow a change of it."""

    def __iter__(self) -> Iterator[tuple[np.ndarray, ...]]:
        cv2.setNumThreads(0)
        worker = get_worker_info()
        if worker:
            os.nice(19)  # The worker then runs only while a training thread is waiting.
        number, workers = (worker.id, worker.num_workers) if worker else (0, 1)
        # A spawn key keeps these scenes apart from the sample's own frames, whatever the seed.
        rng = np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(number,)))
        scenes: deque[Example] = deque(maxlen=_SCENES_HELD // workers)
        held = self.examples or scenes
        drawn = 0
        for made in count(self.batch, self.batch):
            # At the start, draw a new scene for every view. Otherwise the first few scenes would be
            # overused.
            while not self.examples and drawn < min(made, 1000 + made // _VIEWS_OF_A_SCENE):
                scenes.append(_generated(rng))
                drawn += 1
            width, height = self.size[:]
            chosen = (held[index] for index in rng.integers(len(held), size=self.batch))
            views = [
                (*augment(rng, rgb, quad, (width, height)), kind) for rgb, quad, kind in chosen
            ]
            yield tuple(map(np.stack, zip(*views, strict=True)))


def labelled(dataset: Dataset, size: Size) -> list[Example]:
    """Every frame of `dataset`. Labels with no fixed first corner get the image's top-left."""
    if all(sample.corners is None for sample in dataset):
        raise DataError("No frame has a labelled document, so there is nothing to learn from.")
    stored = frames(dataset, (int(size[0] * _OVERSIZE), int(size[1] * _OVERSIZE)))
    examples = []
    for frame in track(stored, "Reading frames", len(dataset)):
        corners, kind = frame.truth, frame.sample.class_index or 1
        if corners is None:
            corners, kind = _NO_CORNERS, 0
        elif not dataset.own_corners:
            corners = order_by_position(corners)
        examples.append((frame.rgb, corners.astype(np.float32), kind))
    return examples


def _generated(rng: Generator) -> Example:
    rgb, corners, kind = scene(rng, "plain" if rng.random() < _PLAIN_SHARE else "varied")
    fractions = _NO_CORNERS if corners is None else corners / paint.size_of(rgb)
    return rgb, fractions.astype(np.float32), kind
