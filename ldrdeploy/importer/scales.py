"""Whether an output holds logits, probabilities or another scale, and converting between them.

Two kinds of evidence are used: the bounds that the model's last operators impose, and the values
that it gives on the probes, both those with a page and those without.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ldrdeploy.graph import Node, ops
from ldrdeploy.importer.channels import Indices, dense, is_linear, join, select, selected
from ldrdeploy.importer.draft import DraftGraph
from ldrdeploy.importer.passes.activations import apply_per_channel
from ldrdeploy.importer.views import Array

Bounds = tuple[float, float]

_ROUNDING = 1e-5
_UNBOUNDED = (-math.inf, math.inf)
_USUAL_CEILINGS = (1.0, 255.0, 100.0)
_LONGEST_ENDING = 12
"""How many operators before an output are examined."""
_HARMLESS_CLIP = 2e-4
"""Models clip their probabilities about this far from 0 and 1, to keep a loss finite."""
_UNARY_BOUNDS = {"sigmoid": (0, 1), "tanh": (-1, 1), "erf": (-1, 1)}
_MOVERS = (ops.Concat, ops.DepthToSpace, ops.Reshape, ops.Resize, ops.Slice, ops.Transpose)


@dataclass(frozen=True)
class Scale:
    """How a value stands for a probability. A linear scale runs from `low` to `high`."""

    kind: Literal["logit", "log", "linear"]
    low: float = 0.0
    high: float = 1.0

    def __str__(self) -> str:
        if self.kind != "linear":
            return "logits" if self.kind == "logit" else "logarithms of probabilities"
        return "probabilities" if self == PROBABILITY else f"{self.low:.3g} to {self.high:.3g}"

    def probabilities(self, values: Array) -> Array:
        if self.kind != "linear":
            return sigmoid(values) if self.kind == "logit" else np.exp(values)
        return ((values - self.low) / (self.high - self.low)).clip(0, 1)


LOGIT, LOG, PROBABILITY = Scale("logit"), Scale("log"), Scale("linear")


def sigmoid(logits: Array) -> Array:
    """The sigmoid, written with tanh so that it cannot overflow."""
    return (1 + np.tanh(logits / 2)) / 2


def softmax(logits: Array) -> Array:
    """The softmax over the channels of each probe."""
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def scale_of_scores(draft: DraftGraph, node: Node, values: Array) -> Scale:
    """The scale of a class head, whose `values` are (probes, width)."""
    if is_linear(node) and not _only_gathers(draft, node):
        # A plain layer gives logits, unless it has visibly been trained to give 0 and 1.
        trained = _resembles(values, 1) and values.min() < 0.1 and values.max() > 0.9
        return PROBABILITY if trained else LOGIT
    if values.shape[1] > 1:
        # Only differences between classes matter, so logarithms of probabilities are logits too.
        return _within_one(values) or _constant_sum(values) or LOGIT
    return _evident(draft, node, values) or LOGIT


def scale_of_maps(draft: DraftGraph, node: Node, values: Array) -> Scale:
    """The scale of a mask or of heatmaps, whose `values` are (probes, channels, height, width)."""
    if scale := _evident(draft, node, values):
        return scale
    # A layer that was trained to give 0 for the background strays a little below it.
    background = np.median(values, axis=(1, 2, 3)).min()
    for ceiling in _USUAL_CEILINGS:
        reached = ceiling == 1 or values.max() > 0.7 * ceiling
        if reached and _resembles(values, ceiling) and abs(background) < 0.05 * ceiling:
            return Scale("linear", 0, ceiling)
    if values.min() < -_ROUNDING:
        return LOGIT
    # As logits, values that are never negative would find a document in every pixel.
    top = float(values.max())
    return Scale("linear", 0, next((c for c in _USUAL_CEILINGS if 0.7 < top / c < 1.5), top))


def scale_of_classes(draft: DraftGraph, node: Node, values: Array) -> Scale:
    """The scale of a segmenter's channels. Logits here are those of a softmax over channels."""
    if scale := _within_one(values) or _constant_sum(values):
        return scale
    low, high = _bounds(draft, node)
    return Scale("linear", 0, high) if low == 0 and high in _USUAL_CEILINGS else LOGIT


def as_probability(draft: DraftGraph, node: Node, scale: Scale) -> Node:
    """Add the nodes that compute `scale.probabilities`."""
    if scale.kind != "linear":
        return draft.add(ops.Unary("sigmoid" if scale == LOGIT else "exp"), [node], node.shape)
    low, high = _bounds(draft, node)
    if low < scale.low or high > scale.high:
        node = draft.add(ops.Clip(scale.low, scale.high), [node], node.shape)
    node = apply_per_channel(draft, ops.Binary("add"), node, np.array(-scale.low))
    return apply_per_channel(draft, ops.Binary("mul"), node, np.array(1 / (scale.high - scale.low)))


def logits_behind(draft: DraftGraph, node: Node, channels: Indices | None = None) -> Node | None:
    """Find logits whose sigmoid equals these channels of `node`, if the model computes them.

    Given:   x -> Sigmoid -> Clip[1e-6, 1 - 1e-6]       or     x[2] -> Softmax -> channel 1
    Result:  x                                                 x[1] - x[0]
    """
    channels = np.arange(node.shape.channels) if channels is None else channels
    if (picked := selected(draft, node)) is not None:
        return logits_behind(draft, draft.sources(node)[0], picked[channels])
    match node.op:
        case ops.Unary(kind="sigmoid"):
            return select(draft, draft.sources(node)[0], channels)
        case ops.Softmax(axis=0) if node.shape.channels == 2:
            return dense(draft, draft.sources(node)[0], np.array([[1, -1], [-1, 1]])[channels])
        case ops.Clip(low=low, high=high) if max(low, 1 - high) <= _HARMLESS_CLIP:
            return logits_behind(draft, draft.sources(node)[0], channels)
        case ops.Concat(axis=0) if len(channels) == node.shape.channels:
            pieces = [logits_behind(draft, piece) for piece in draft.sources(node)]
            if all(pieces):
                return select(draft, join(draft, list(filter(None, pieces))), channels)
    return None


def _evident(draft: DraftGraph, node: Node, values: Array) -> Scale | None:
    """The scale, if the last operators determine it or the values on all probes fit it."""
    low, high = _bounds(draft, node)
    # ReLU6 also ends layers that were trained to give 0 to 1.
    is_relu6 = (low, high) == (0, 6) and _resembles(values, 1)
    if low >= -_ROUNDING and 1 + _ROUNDING < high < math.inf and not is_relu6:
        return Scale("linear", 0, high)
    if (low, high) == (-1, 1):
        return Scale("linear", -1, 1)
    if values.max() <= _ROUNDING and values.min() < 0 and _ends_in_logarithm(draft, node):
        return LOG
    return _within_one(values)


def _only_gathers(draft: DraftGraph, layer: Node) -> bool:
    """Whether a linear layer only picks values, or adds up some of a softmax's."""
    conv = layer.conv
    adds_up = np.isin(conv.weight, (0, 1)).all() and not conv.bias.any()
    of_softmax = isinstance(draft.sources(layer)[0].op, ops.Softmax)
    return bool(adds_up and of_softmax) or selected(draft, layer) is not None


def _within_one(values: Array) -> Scale | None:
    return PROBABILITY if values.min() >= -_ROUNDING and values.max() <= 1 + _ROUNDING else None


def _constant_sum(values: Array) -> Scale | None:
    """Recognise a softmax that was multiplied by a constant, such as one that gives percentages."""
    sums = values.sum(axis=1)
    for ceiling in _USUAL_CEILINGS:
        if values.min() >= 0 and np.allclose(sums, ceiling, rtol=1e-4):
            return Scale("linear", 0, ceiling)
    return None


def _resembles(values: Array, ceiling: float) -> bool:
    return bool(values.min() > -0.3 * ceiling and values.max() < 1.5 * ceiling)


def _ends_in_logarithm(draft: DraftGraph, node: Node, depth: int = _LONGEST_ENDING) -> bool:
    if node.op == ops.Unary("log"):
        return True
    if not depth or (isinstance(node.op, ops.Conv) and selected(draft, node) is None):
        return False
    return any(_ends_in_logarithm(draft, source, depth - 1) for source in draft.sources(node))


def _bounds(draft: DraftGraph, node: Node, depth: int = _LONGEST_ENDING) -> Bounds:
    """The lowest and highest value that the last operators allow the node, for any image."""
    match op := node.op:
        case ops.Constant():
            return float(op.value.min()), float(op.value.max())
        case ops.Conv() if selected(draft, node) is None:
            return op.low, op.high
        case ops.Softmax():
            return 0, 1
        case ops.Unary():
            return _UNARY_BOUNDS.get(op.kind, _UNBOUNDED)
    if not depth or not node.inputs:
        return _UNBOUNDED
    ends = np.array([_bounds(draft, source, depth - 1) for source in draft.sources(node)], float)
    match op:
        case ops.Clip():
            ends = ends.clip(op.low, op.high)
        case ops.Binary(kind="add"):
            ends = ends.sum(axis=0)
        case ops.Binary(kind="sub"):
            ends = ends[0] - ends[1, ::-1]
        case ops.Binary(kind="mul") if np.isfinite(ends).all():
            ends = np.outer(*ends)
        case ops.Binary(kind="min" | "max"):
            ends = getattr(ends, op.kind)(axis=0)
        case ops.Conv() | ops.Pool() | ops.Reduce(kind="mean" | "max" | "min"):
            pass
        case _ if not isinstance(op, _MOVERS):
            return _UNBOUNDED
    return round(float(ends.min()), 6), round(float(ends.max()), 6)
