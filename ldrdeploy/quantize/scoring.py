"""What a quantized graph loses on the calibration frames, measured as the gate measures it.

The drop in Jaccard index, or in mask IoU, is a mean over the frames that have a document. Frames
without one would all score 1 and dilute it. Wrong answers are counted apart, kind by kind.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaincinv

from ldrdeploy import geometry
from ldrdeploy.core.outputs import Outputs
from ldrdeploy.graph import Graph, reference
from ldrdeploy.quantize.analysis.probe import FrameStore, Probe
from ldrdeploy.records.limits import MAX_EXCESS
from ldrdeploy.scoring.predictions import Predictions, Truth, predict

FrameLabel = NDArray[Any] | None
"""A frame's label: its corners as fractions, or its mask, or None for "no document"."""

_FIRST_LOOK, _USUAL_FRAMES, _MOST_FRAMES = 64, 256, 1024
_ENOUGH_DOCUMENTS = 128
"""More than the usual number of frames are scored only if those hold fewer documents than this."""
_STANDARD_ERRORS = 2.0
"""The gate decides by an interval, so a mean just inside the budget would not pass it."""
_TAIL = 0.025
"""The chance that the true drop is below the lower confidence bound."""
_USABLE_BUDGET = 0.8
"""For the same reason, a drop that is proven to exceed this share of the budget is too large."""


class Standing(IntEnum):
    """How a quantized model stands against the budget, from worst to best."""

    PROVEN_OVER = 0
    """It is over budget by more than chance explains."""
    SEEMS_OVER = 1
    """It is over budget on these frames, but so few of them cause it that this may be chance."""
    SEEMS_WITHIN = 2
    """It is within budget on these frames, but the drop's upper confidence bound is not."""
    PROVEN_WITHIN = 3


@dataclass(frozen=True, eq=False)
class Loss:
    """What a quantized model does worse than the float model, frame by frame."""

    drops: Sequence[float]
    """The score lost on each frame that has a document."""
    mistakes: Sequence[Sequence[int]] = ()
    """For each kind of mistake, an entry for each frame on which it can be made: 1 where only the
    quantized model makes it, -1 where only the float model does, and otherwise 0."""

    @property
    def drop(self) -> float:
        return float(np.mean(self.drops)) if self.drops else 0.0

    def standing(self, max_drop: float) -> Standing:
        error = float(np.std(self.drops) / np.sqrt(len(self.drops))) if self.drops else 0.0
        bounded = self.drop + _STANDARD_ERRORS * error <= max_drop
        # How many mistakes there are beyond those allowed, of the worst kind.
        surplus = max((sum(kind) - MAX_EXCESS * len(kind) for kind in self.mistakes), default=0)
        # One frame on which the float model all but ties can fall either way under any rounding.
        if surplus > 1:
            return Standing.PROVEN_OVER
        if not bounded and _lower_bound(self.drop, error) > _USABLE_BUDGET * max_drop:
            return Standing.PROVEN_OVER
        if surplus > 0 or self.drop > max_drop:
            return Standing.SEEMS_OVER
        return Standing.PROVEN_WITHIN if bounded else Standing.SEEMS_WITHIN


def _lower_bound(mean: float, error: float) -> float:
    """A lower confidence bound on a mean loss that has this standard error.

    It comes from a gamma distribution, because losses are skewed. Where all frames lose a little,
    that is the usual normal bound. Where a few frames lose everything, it is the Poisson bound on
    their number, whereas the normal bound would be below zero.
    """
    if mean <= 0 or error == 0:
        return mean
    shape = (mean / error) ** 2
    return float(mean * gammaincinv(shape, _TAIL) / shape)


class Answers:
    """One model's outputs for each calibration frame, computed when they are first asked for."""

    def __init__(self, graph: Graph, frames: FrameStore) -> None:
        self.graph, self.frames = graph, frames
        self._probe = Probe(graph, graph.outputs.values())
        self._known: dict[int, Outputs] = {}

    def __getitem__(self, index: int) -> Outputs:
        if index not in self._known:
            tensors = self._probe(self.frames[index])
            self._known[index] = reference.public_outputs(self.graph, tensors)
        return self._known[index]


class LossMeter:
    """Compares quantized graphs with the float model. Without `labels`, its answers are true."""

    def __init__(
        self, exact: Answers, labels: Sequence[FrameLabel] | None, max_drop: float
    ) -> None:
        self._exact, self._labels, self._max_drop = exact, labels, max_drop
        self._masks = "mask" in exact.graph.outputs

    def loss(self, graph: Graph) -> Loss:
        """A first look at a few frames can prove a graph over budget, but never within it."""
        frames = self._exact.frames
        answers = Answers(graph, frames)
        first = self._loss(answers, frames.spread(_FIRST_LOOK))
        if Loss(first.drops).standing(self._max_drop) == Standing.PROVEN_OVER:
            return first
        usual = self._loss(answers, frames.spread(_USUAL_FRAMES))
        if len(usual.drops) >= _ENOUGH_DOCUMENTS or len(frames) <= _USUAL_FRAMES:
            return usual
        return self._loss(answers, frames.spread(_MOST_FRAMES))

    def _loss(self, answers: Answers, indices: Sequence[int]) -> Loss:
        exact, ours = (self._predictions(one, indices) for one in (self._exact, answers))
        truth = Truth(exact, self._corners(indices))
        drops = (truth.scores(exact) - truth.scores(ours))[truth.present]
        mistakes = [
            (kind.wrong.astype(int) - kind.float_wrong)[kind.possible].tolist()
            for kind in truth.errors(ours).values()
        ]
        return Loss(drops.tolist(), mistakes)

    def _predictions(self, answers: Answers, indices: Sequence[int]) -> Predictions:
        def true_mask(index: int) -> Outputs:
            if self._labels is None:
                return self._exact[index]
            label = self._labels[index]
            return {"mask": np.zeros((1, 1), np.float32) if label is None else label}

        heads = answers.graph.class_heads
        return Predictions.of(predict(None, answers[i], heads, true_mask(i)) for i in indices)

    def _corners(self, indices: Sequence[int]) -> geometry.Points | None:
        """The labelled corners. A mask is scored by its pixels, so any corners stand for one."""
        if self._labels is None:
            return None
        labels = [self._labels[index] for index in indices]
        if self._masks:
            labels = [
                geometry.UNIT_SQUARE if one is not None and one.any() else None for one in labels
            ]
        return geometry.stack(labels)
