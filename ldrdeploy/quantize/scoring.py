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
from ldrdeploy.core.document import Document
from ldrdeploy.data.masks import fit_mask, mask_iou, resize_mask
from ldrdeploy.geometry import nearest_orders
from ldrdeploy.graph import Graph, reference
from ldrdeploy.quantize.analysis.probe import FrameStore, Probe

Truth = NDArray[Any] | None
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
_MOST_MISTAKES = 0.01
"""The gate passes no model that is wrong on this much more of the frames than the float model."""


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
        surplus = max((sum(kind) - _MOST_MISTAKES * len(kind) for kind in self.mistakes), default=0)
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


@dataclass(frozen=True, eq=False)
class Answer:
    """What a model says of one frame."""

    present: bool
    outline: NDArray[Any]
    """Its corners as fractions, or its mask."""
    classes: Sequence[int] = ()


class Answers:
    """One model's answer for each calibration frame, computed when it is first asked for."""

    def __init__(self, graph: Graph, frames: FrameStore) -> None:
        self.graph, self.frames = graph, frames
        self._probe = Probe(graph, graph.outputs.values())
        self._known: dict[int, Answer] = {}

    def __getitem__(self, index: int) -> Answer:
        if index not in self._known:
            outputs = reference.public_outputs(self.graph, self._probe(self.frames[index]))
            finite = all(np.isfinite(tensor).all() for tensor in outputs.values())
            if "mask" in outputs:
                present = finite and fit_mask(outputs["mask"]) is not None
                self._known[index] = Answer(present, outputs["mask"] > 0.5)
            else:
                found = Document.of(outputs, self.graph.class_heads)
                self._known[index] = Answer(finite and found.present, found.corners, found.classes)
        return self._known[index]


class Scorer:
    """Compares quantized graphs with the float model. Without `truths`, its answers are true."""

    def __init__(self, exact: Answers, truths: Sequence[Truth] | None, max_drop: float) -> None:
        self._exact, self._truths, self._max_drop = exact, truths, max_drop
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
        drops, missed, false_finds, wrong_class, wrong_order = [], [], [], [], []
        for index in indices:
            exact, answer = self._exact[index], answers[index]
            if (truth := self._truth(index)) is None:
                false_finds.append(answer.present - exact.present)
                continue
            drops.append(self._score(truth, exact) - self._score(truth, answer))
            missed.append(exact.present - answer.present)
            wrong_class.append(exact.present and answer.classes != exact.classes)
            both = exact.present and answer.present
            wrong_order.append(both and not self._masks and _reordered(exact, answer))
        return Loss(drops, (missed, false_finds, wrong_class, wrong_order))

    def _truth(self, index: int) -> Truth:
        if self._truths is None:
            exact = self._exact[index]
            return exact.outline if exact.present else None
        truth = self._truths[index]
        return None if self._masks and not np.any(truth) else truth

    def _score(self, truth: NDArray[Any], answer: Answer) -> float:
        if self._masks:
            height, width = answer.outline.shape
            return mask_iou(resize_mask(truth, (width, height)), answer.outline)
        if self._truths is None and not geometry.is_convex(truth):
            # Where the float model's outline folds over, it is no truth to score against.
            return float(answer.present)
        return float(geometry.jaccard(truth, answer.outline)) if answer.present else 0.0


def _reordered(exact: Answer, answer: Answer) -> bool:
    """Whether the corners come in another order than the float model's. Jaccard cannot see that."""
    order = nearest_orders(exact.outline[None], answer.outline[None])[0]
    return bool(order != 0 and geometry.is_convex(exact.outline))
