"""Channels of different tensors that have to share a range or a gain."""

from collections.abc import Collection, Mapping

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array, csgraph

from ldrdeploy.graph import Graph, Node, ops
from ldrdeploy.quantize.plan import Plan, channel_sources, only_moves
from ldrdeploy.quantize.statistics import Floats, Range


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
    graph: Graph, plan: Plan, ranges: Mapping[str, Range], whole: bool
) -> dict[str, Range]:
    """Give channels between which bytes move one range; with `whole`, their tensors too."""
    channels = Channels(graph, plan)
    pairs = channels.moved() + (channels.whole_tensors() if whole else [])
    made = {name: not moves_bytes(graph[name], plan.tensors) for name in plan.tensors}
    below = channels.largest({name: -ranges[name].low * made[name] for name in made}, pairs)
    above = channels.largest({name: ranges[name].high * made[name] for name in made}, pairs)
    return {name: Range(-below[name], above[name]) for name in plan.tensors}


def moves_bytes(node: Node, quantized: Collection[str]) -> bool:
    return only_moves(node) and all(name in quantized for name in node.inputs)
