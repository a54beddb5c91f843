"""Finds groups of tensors whose channels can only be added, dropped or mixed together.

Conv -> expanded -> depthwise Conv -> filtered -> Conv        expanded and filtered
Conv -> first -> ... -> Conv + first -> second -> Conv        first and second, a residual stream
"""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ldrdeploy.graph import Graph, Node, ops

ChannelGroup = tuple[str, ...]
Selection = Mapping[str, NDArray[np.intp]]
"""For each tensor, the index of the old channel that each new channel is a copy of."""


def find_channel_groups(graph: Graph) -> list[ChannelGroup]:
    """The groups whose tensors are written and read only by dense and depthwise convolutions."""
    group_of: dict[str, ChannelGroup] = {}
    for node in graph.nodes:
        shared: tuple[str, ...] = ()
        if isinstance(node.op, ops.Conv):
            shared = node.inputs if node.op.depthwise else node.inputs[1:]
        group = (*dict.fromkeys(name for other in shared for name in group_of[other]), node.name)
        group_of.update(dict.fromkeys(group, group))

    def is_plain(node: Node) -> bool:
        return isinstance(node.op, ops.Conv) and (node.op.groups == 1 or node.op.depthwise)

    def is_free(name: str) -> bool:
        inner = name not in graph.outputs.values()
        return inner and all(map(is_plain, [graph[name], *graph.readers(name)]))

    return [group for group in dict.fromkeys(group_of.values()) if all(map(is_free, group))]


def is_stream(graph: Graph, group: ChannelGroup) -> bool:
    """Whether the group is a residual stream: it has no activation function and no depthwise
    filter, so its channels may be mixed linearly."""
    return all(
        isinstance(conv := graph[name].op, ops.Conv)
        and (conv.groups, conv.low, conv.high) == (1, -math.inf, math.inf)
        for name in group
    )


def mixing_readers(graph: Graph, name: str) -> list[Node]:
    """The dense convolutions through which a group's tensor leaves the group."""
    return [
        node
        for node in graph.readers(name)
        if node.inputs[0] == name and isinstance(node.op, ops.Conv) and not node.op.depthwise
    ]


def select_channels(graph: Graph, selection: Selection) -> Graph:
    """Drop and duplicate channels of whole groups. A layer that reads copies takes their mean."""

    def selected(node: Node) -> Node:
        if not isinstance(conv := node.op, ops.Conv):
            return node
        weight, bias, groups, shape = conv.weight, conv.bias, conv.groups, node.shape
        if (columns := selection.get(node.inputs[0])) is not None and not conv.depthwise:
            copies = np.bincount(columns)[columns].astype(np.float32)
            weight = weight.take(columns, 1) / copies[:, None, None]
        if (rows := selection.get(node.name)) is not None:
            weight, bias, shape = weight[rows], bias[rows], shape._replace(channels=len(rows))
            groups = len(rows) if conv.depthwise else 1
        return replace(node, op=replace(conv, weight=weight, bias=bias, groups=groups), shape=shape)

    return graph.replacing(map(selected, graph.nodes))
