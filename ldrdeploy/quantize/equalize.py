"""Per-channel ranges for targets that have one scale per tensor.

Given:   Conv(W) -> channels of unequal range -> Conv(V)
Result:  Conv(g * W) -> channels of equal range -> Conv(V / g)

This holds through ReLU6 too. A gain moves the bound down only as far as the end of the channel's
range, where quantization would clip it anyway.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array, csgraph

from ldrdeploy.graph import Graph, Node, ops
from ldrdeploy.quantize.plan import Plan, channel_sources, only_moves
from ldrdeploy.quantize.statistics import Floats, Range, Statistics


class Channels:
    """Numbers the channels of all the quantized tensors, and sorts them into classes."""

    def __init__(self, graph: Graph, plan: Plan) -> None:
        self._graph = graph
        ends = np.cumsum([graph[name].shape.channels for name in plan.tensors], dtype=int)
        self.count = int(ends.max(initial=0))
        self.of = dict(zip(plan.tensors, np.split(np.arange(self.count), ends[:-1]), strict=False))

    def moved(self) -> list[NDArray[np.int64]]:
        """Pairs of channels, as two rows, between which bytes are moved."""
        pairs = []
        for name, numbers in self.of.items():
            node = self._graph[name]
            if _moves_bytes(node, self.of):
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
    graph: Graph, plan: Plan, ranges: Mapping[str, Range], whole: bool
) -> dict[str, Range]:
    """Give channels between which bytes move one range; with `whole`, their tensors too."""
    channels = Channels(graph, plan)
    pairs = channels.moved() + (channels.whole_tensors() if whole else [])
    made = {name: not _moves_bytes(graph[name], plan.tensors) for name in plan.tensors}
    below = channels.largest({name: -ranges[name].low * made[name] for name in made}, pairs)
    above = channels.largest({name: ranges[name].high * made[name] for name in made}, pairs)
    return {name: Range(-below[name], above[name]) for name in plan.tensors}


def equalize(
    graph: Graph, plan: Plan, statistics: Statistics, fill: float = 1.0
) -> tuple[Graph, Statistics]:
    """Stretch every channel that convolutions alone make and use over `fill` of its tensor's range.

    In the statistics that come back, all the channels of a tensor have that one range.
    """
    channels, ranges = Channels(graph, plan), statistics.ranges
    shared = share_ranges(graph, plan, ranges, whole=True)
    filled = {
        name: _filled(ranges[name], shared[name])
        if _is_free(graph, plan, graph[name])
        else np.ones_like(ranges[name].low)
        for name in plan.tensors
    }
    filled = channels.largest(filled, channels.moved() + channels.added())
    gains = {name: np.maximum(fill / share, 1) for name, share in filled.items()}
    stretched = {n: Range(ranges[n].low * gain, ranges[n].high * gain) for n, gain in gains.items()}
    moments = {n: statistics.moments[n].scaled(gains[graph[n].inputs[0]]) for n in plan.layers}
    graph = graph.replacing(_with_gains(node, gains) for node in graph.nodes)
    return graph, Statistics(share_ranges(graph, plan, stretched, whole=True), moments)


def _moves_bytes(node: Node, quantized: Collection[str]) -> bool:
    return only_moves(node) and all(name in quantized for name in node.inputs)


def _filled(own: Range, shared: Range) -> Floats:
    return np.maximum(-own.low, own.high) / np.maximum(-shared.low, shared.high)


def _is_free(graph: Graph, plan: Plan, node: Node) -> bool:
    """Whether a tensor's maker can apply a gain, and all its readers can undo it or pass it on."""

    def passes_on(reader: Node) -> bool:
        carried = reader.inputs[isinstance(reader.op, ops.Conv) :]
        if node.name not in carried:
            return True
        linear = only_moves(reader) or isinstance(reader.op, ops.Conv)
        return linear and {reader.name, *carried} <= set(plan.tensors)

    if isinstance(node.op, ops.Conv):
        makes = node.op.low in (0, -np.inf) and set(node.inputs[1:]) <= set(plan.tensors)
    else:
        makes = _moves_bytes(node, plan.tensors)
    return makes and all(map(passes_on, graph.readers(node.name)))


def _with_gains(node: Node, gains: Mapping[str, Floats]) -> Node:
    if not isinstance(conv := node.op, ops.Conv):
        return node
    outputs, inputs, *_ = conv.weight.shape
    gain = gains.get(node.name, np.ones(outputs))
    undone = gains.get(node.inputs[0], np.ones(conv.groups * inputs)).reshape(conv.groups, 1, -1)
    factor = (gain.reshape(conv.groups, -1, 1) / undone).reshape(outputs, inputs, 1, 1)
    scaled = replace(
        conv,
        weight=(conv.weight * factor).astype(np.float32),
        bias=(conv.bias * gain).astype(np.float32),
        high=conv.high * float(gain.min()),
    )
    return replace(node, op=scaled)
