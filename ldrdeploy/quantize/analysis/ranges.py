"""The range that each channel is quantized over: a balance of rounding against clipping.

The largest values of frames are taken to have an exponential tail, fitted to the highest seen. A
wider range r clips less of that tail, at the price of coarser steps on all of the channel's pixels:

    clipping = rate * exp(-(r - threshold) / tail) * 2 * tail**2 * coherence
    rounding = active pixels * (r / 255)**2 / 12

So a channel that is rarely active gets room far beyond what was seen, and a large, busy one is cut.

Channels between which bytes are only moved, as by a concatenation, then get one common range.
"""

import math
from collections.abc import Collection, Mapping

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array, csgraph

from ldrdeploy.graph import Graph, Node, ops
from ldrdeploy.quantize.analysis.int8_parts import Int8Parts, channel_sources, only_moves
from ldrdeploy.quantize.analysis.probe import Floats
from ldrdeploy.quantize.analysis.statistics import Peaks, Range

_TYPICAL_TAIL = 0.1
"""The usual length of the tail, relative to the peaks. A fitted tail is pulled towards it, as if
`_PRIOR_FRAMES` more frames had shown it."""
_PRIOR_FRAMES = 4
_COHERENCE = 1 / 7
"""Multiplied by the tensor's side, this is how many neighbouring pixels are clipped together."""
_QUIET = 0.25
"""A channel with small values may have larger ones on other frames. So it gets at least this
share of a typical range, measured in its own units or by its effect on the outputs, whichever is
less."""
_SMALLEST_RANGE = 1e-12
_NUDGE = 0.1


def choose_range(node: Node, peaks: Peaks, power: Floats) -> Range:
    """Each channel's range. `power` is its squared gradient, that is, its effect on the outputs."""
    below, above = (_reach(node, peaks, side) for side in (peaks.below, peaks.above))
    span, worth = below + above, np.sqrt(power) + 1e-30
    least = _QUIET * np.minimum(np.quantile(span, 0.75), np.quantile(span * worth, 0.75) / worth)
    missing = np.maximum(np.maximum(least, _SMALLEST_RANGE) - span, 0)
    downwards = 0.5 if below.any() else 0.0
    lowest, highest = bounds(node)
    low = np.maximum(-below - missing * downwards, lowest)
    high: Floats = np.minimum(above + missing * (1 - downwards), highest)
    if isinstance(node.op, ops.Conv) and node.op.depthwise and lowest == 0:
        high = _with_level_at(node.op.bias, high, highest)
    return Range(low, high)


def _with_level_at(rest: Floats, high: Floats, highest: float) -> Floats:
    """Move each range a little, so that `rest` needs no rounding.

    A depthwise filter gives exactly its bias wherever its input is zero, often over whole regions.
    """
    moved = rest * 255 / np.maximum(np.floor(rest / high * 255), 1)
    return np.where(
        (moved >= high) & (moved <= np.minimum(high * (1 + _NUDGE), highest)), moved, high
    )


def _reach(node: Node, peaks: Peaks, highest: Floats) -> Floats:
    """The end of the range, on one side of zero, with the least clipping and rounding error."""
    threshold, count = highest.min(0), len(highest)
    prior = _PRIOR_FRAMES * _TYPICAL_TAIL * highest.mean(0)
    tail = ((highest - threshold).sum(0) + prior) / (count - 1 + _PRIOR_FRAMES)
    pixels = node.shape.height * node.shape.width
    clipping = _COHERENCE * math.sqrt(pixels) * tail * count / peaks.frames
    rounding = pixels * (peaks.active + 1e-5) * (threshold + 4 * tail) / (12 * 255**2)
    return threshold + tail * np.log(np.maximum(clipping / (rounding + 1e-300), 1))


def bounds(node: Node) -> tuple[float, float]:
    """The bounds of a node's activation function, widened to include zero."""
    if isinstance(node.op, ops.Conv | ops.Clip):
        return min(node.op.low, 0), node.op.high if node.op.high > 0 else math.inf
    return -math.inf, math.inf


class ChannelLinks:
    """Numbers all quantized channels, and finds those that must share a range or a gain."""

    def __init__(self, graph: Graph, parts: Int8Parts) -> None:
        self._graph = graph
        ends = np.cumsum([graph[name].shape.channels for name in parts.tensors], dtype=int)
        self.count = int(ends.max(initial=0))
        self.of = dict(zip(parts.tensors, np.split(np.arange(self.count), ends[:-1]), strict=False))

    def moved(self) -> list[NDArray[np.int64]]:
        """Pairs of channels, as two rows, between which bytes are moved."""
        pairs = []
        for name, numbers in self.of.items():
            node = self._graph[name]
            if moves_bytes(node, self.of):
                channels, sources = channel_sources(self._graph, node).T
                inputs = np.concatenate([self.of[source] for source in node.inputs])
                pairs.append(np.array([numbers[channels], inputs[sources]]))
        return pairs

    def added(self) -> list[NDArray[np.int64]]:
        """Pairs of channels of which one is the other's residual."""
        return [
            np.array([numbers, self.of[residual]])
            for name, numbers in self.of.items()
            if isinstance(self._graph[name].op, ops.Conv)
            for residual in self._graph[name].inputs[1:]
            if residual in self.of
        ]

    def whole_tensors(self) -> list[NDArray[np.int64]]:
        return [np.array([numbers[1:], numbers[:-1]]) for numbers in self.of.values()]

    def largest(
        self, values: Mapping[str, Floats], pairs: list[NDArray[np.int64]]
    ) -> dict[str, Floats]:
        """For each channel, the largest value among all those that `pairs` join it to."""
        if not pairs:
            return dict(values)
        links = np.concatenate(pairs, axis=1)
        matrix = coo_array((np.ones(links.shape[1]), links), (self.count, self.count))
        count, classes = csgraph.connected_components(matrix, directed=False)
        largest = np.full(count, -np.inf)
        np.maximum.at(largest, classes, np.concatenate([values[name] for name in self.of]))
        return {name: largest[classes[numbers]] for name, numbers in self.of.items()}


def share_ranges(
    graph: Graph, parts: Int8Parts, ranges: Mapping[str, Range], whole: bool
) -> dict[str, Range]:
    """Give one range to channels between which bytes move, and with `whole` to their tensors."""
    channels = ChannelLinks(graph, parts)
    pairs = channels.moved() + (channels.whole_tensors() if whole else [])
    made = {name: not moves_bytes(graph[name], parts.tensors) for name in parts.tensors}
    below = channels.largest({name: -ranges[name].low * made[name] for name in made}, pairs)
    above = channels.largest({name: ranges[name].high * made[name] for name in made}, pairs)
    return {name: Range(-below[name], above[name]) for name in parts.tensors}


def moves_bytes(node: Node, quantized: Collection[str]) -> bool:
    return only_moves(node) and all(name in quantized for name in node.inputs)
