"""How much Jaccard index, or mask IoU, a quantized graph loses on the calibration frames."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ldrdeploy import geometry
from ldrdeploy.data.masks import mask_iou, resize_mask
from ldrdeploy.graph import Graph, reference
from ldrdeploy.locate.document import Document
from ldrdeploy.quantize.frames import FrameStore, Image
from ldrdeploy.quantize.probe import Probe

Answer = NDArray[Any] | None
"""Corners as fractions, or a mask, or None for "no document"."""

_FIRST_LOOK = 64
_MOST_FRAMES = 256
_STANDARD_ERRORS = 2.0
"""The gate decides by an interval, so a mean just inside the budget would not pass it."""


class Scorer:
    def __init__(self, source: Graph, frames: FrameStore, truths: Sequence[Answer] | None) -> None:
        self._frames, self._truths = frames, truths
        model = _Model(source)
        self._float_answer = cache(lambda index: model(frames[index]))
        self._score = _mask_score if "mask" in source.outputs else geometry.jaccard

    def drop(self, graph: Graph, budget: float) -> tuple[float, float]:
        """The mean loss against the float model, and an upper bound on it.

        A first look at a few frames decides if the loss is far from `budget`.
        """
        model, losses = _Model(graph), dict[int, float]()
        for count in (_FIRST_LOOK, _MOST_FRAMES):
            for index in self._frames.spread(count):
                if index not in losses:
                    losses[index] = self._loss(index, model(self._frames[index]))
            values = np.array(list(losses.values()))
            margin = _STANDARD_ERRORS * values.std() / np.sqrt(len(values))
            if abs(values.mean() - budget) > 2 * margin:
                break
        return float(values.mean()), float(values.mean() + margin)

    def _loss(self, index: int, answer: Answer) -> float:
        exact = self._float_answer(index)
        truth = exact if self._truths is None else self._truths[index]
        return float(self._score(truth, exact) - self._score(truth, answer))


class _Model:
    def __init__(self, graph: Graph) -> None:
        self._graph, self._probe = graph, Probe(graph, graph.outputs.values())

    def __call__(self, rgb: Image) -> Answer:
        outputs = reference.public_outputs(self._graph, self._probe(rgb))
        if "mask" in outputs:
            return outputs["mask"] > 0.5
        found = Document.of(outputs, self._graph.class_heads)
        return found.corners if found.present else None


def _mask_score(truth: Any, mask: Any) -> Any:
    drawn = np.zeros_like(mask) if truth is None else resize_mask(truth, mask.shape[::-1])
    return mask_iou(drawn, mask)
