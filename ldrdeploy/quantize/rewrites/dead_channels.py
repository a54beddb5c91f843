"""Dropping channels that provably cannot move the outputs, whatever the image."""

from dataclasses import replace

import numpy as np

from ldrdeploy.graph import Graph, Node, ops
from ldrdeploy.quantize.analysis.channel_groups import (
    find_channel_groups,
    mixing_readers,
    select_channels,
)
from ldrdeploy.quantize.analysis.probe import Floats

Interval = tuple[Floats, Floats]

_UNBOUNDED = 1e100
_FEWEST_CHANNELS = 2
"""With only one channel, a depthwise convolution could not be told from a dense one."""


def drop_dead_channels(graph: Graph) -> Graph:
    """Given:   Conv[n] -> depthwise Conv[n] -> Conv, where d channels are constant or unread
    Result:  Conv[n - d] -> depthwise Conv[n - d] -> Conv, with the constants in its bias
    """
    intervals = _intervals(graph)
    graph = graph.replacing(_without_constants(node, intervals) for node in graph.nodes)
    selection = {}
    for group in find_channel_groups(graph):
        live = np.zeros(graph[group[0]].shape.channels, bool)
        for reader in (reader for name in group for reader in mixing_readers(graph, name)):
            live |= reader.conv.weight.any((0, 2, 3))
        live[np.argsort(~live, kind="stable")[:_FEWEST_CHANNELS]] = True
        selection.update(dict.fromkeys(group, np.flatnonzero(live)))
    return select_channels(graph, selection)


def _intervals(graph: Graph) -> dict[str, Interval]:
    """Bounds on each channel of each tensor that hold for every image."""
    bounds: dict[str, Interval] = {}
    for node in graph.nodes:
        high = np.full(node.shape.channels, _UNBOUNDED)
        low = -high
        if isinstance(node.op, ops.Input):
            low, high = -np.array(node.op.mean), 255 - np.array(node.op.mean)
        if isinstance(node.op, ops.Conv):
            low, high = _through_conv(node.op, *(bounds[name] for name in node.inputs))
        if isinstance(node.op, ops.Conv | ops.Clip):
            low, high = (end.clip(node.op.low, node.op.high) for end in (low, high))
        bounds[node.name] = np.maximum(low, -_UNBOUNDED), np.minimum(high, _UNBOUNDED)
    return bounds


def _through_conv(conv: ops.Conv, source: Interval, *residuals: Interval) -> Interval:
    ends = np.reshape(source, (2, conv.groups, -1, 1))
    if any(conv.pads):
        ends = np.array([np.minimum(ends[0], 0), np.maximum(ends[1], 0)])
    rising, falling = (
        part.sum((2, 3), dtype=np.float64).reshape(conv.groups, -1, conv.weight.shape[1])
        for part in (np.maximum(conv.weight, 0), np.minimum(conv.weight, 0))
    )
    sums = (rising @ ends + falling @ ends[::-1]).reshape(2, -1) + conv.bias
    low, high = sum(map(np.array, residuals), sums)
    return low, high


def _without_constants(node: Node, intervals: dict[str, Interval]) -> Node:
    """Move what a dense convolution takes from constant channels into its bias."""
    if not isinstance(conv := node.op, ops.Conv) or conv.groups > 1:
        return node
    low, high = intervals[node.inputs[0]]
    constant = (low == high) & ((low == 0) | (not any(conv.pads)))
    bias = conv.bias + conv.weight.sum((2, 3)) @ np.where(constant, low, 0)
    weight = conv.weight * ~constant[:, None, None]
    return replace(node, op=replace(conv, weight=weight, bias=bias.astype(np.float32)))
