"""Cross-layer equalisation: per-channel ranges for targets that have one scale per tensor.

Given:   Conv(W) -> channels of unequal range -> Conv(V)
Result:  Conv(g * W) -> channels of equal range -> Conv(V / g)

This holds through ReLU6 too. A gain moves the bound down only as far as the end of the channel's
range, where quantization would clip it anyway.

These targets compute in float16, so a gain is limited to what keeps its layer within float16's
range. That matters for a channel that ReLU zeroes on every calibration frame: its range is next to
nothing, but its weights, its bias and the sums before the ReLU are of ordinary size.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ldrdeploy.graph import Graph, Node, ops
from ldrdeploy.quantize.analysis.int8_parts import Int8Parts, only_moves
from ldrdeploy.quantize.analysis.probe import Floats
from ldrdeploy.quantize.analysis.ranges import ChannelLinks, moves_bytes, share_ranges
from ldrdeploy.quantize.analysis.statistics import Range, Statistics

_FLOAT16_LIMIT = float(np.finfo(np.float16).max) / 2
_PIXEL_RANGE = 256
"""Core ML divides the image by this, and so multiplies the weights that read it."""


def equalize(
    graph: Graph, parts: Int8Parts, statistics: Statistics, fill: float = 1.0
) -> tuple[Graph, Statistics]:
    """Stretch every channel that convolutions alone make and use over `fill` of its tensor's range.

    In the statistics that come back, all the channels of a tensor have that one range.
    """
    channels, ranges = ChannelLinks(graph, parts), statistics.ranges
    shared = share_ranges(graph, parts, ranges, whole=True)
    filled = {
        name: np.maximum(
            _filled(ranges[name], shared[name]),
            fill * _largest_value(graph, graph[name], ranges) / _FLOAT16_LIMIT,
        )
        if _is_free(graph, parts, graph[name])
        else np.ones_like(ranges[name].low)
        for name in parts.tensors
    }
    filled = channels.largest(filled, channels.moved() + channels.added())
    gains = {name: np.maximum(fill / share, 1) for name, share in filled.items()}
    stretched = {n: Range(ranges[n].low * gain, ranges[n].high * gain) for n, gain in gains.items()}
    moments = {n: statistics.moments[n].scaled(gains[graph[n].inputs[0]]) for n in parts.layers}
    graph = graph.replacing(_with_gains(node, gains) for node in graph.nodes)
    return graph, Statistics(share_ranges(graph, parts, stretched, whole=True), moments)


def _filled(own: Range, shared: Range) -> Floats:
    return np.maximum(-own.low, own.high) / np.maximum(-shared.low, shared.high)


def _largest_value(graph: Graph, node: Node, ranges: Mapping[str, Range]) -> Floats:
    """For each channel of a convolution, a bound on its weights and on its sums before clipping."""
    if not isinstance(conv := node.op, ops.Conv):
        return np.zeros(node.shape.channels)
    source, weight = graph[node.inputs[0]], np.abs(conv.weight, dtype=np.float64)
    reach: Floats = np.ones(source.shape.channels)
    if source is graph.input:
        weight *= _PIXEL_RANGE
    elif source.name in ranges:
        reach = np.maximum(-ranges[source.name].low, ranges[source.name].high)
    taps = weight.sum((2, 3)).reshape(conv.groups, -1, weight.shape[1])
    sums = (taps @ reach.reshape(conv.groups, -1, 1)).ravel() + np.abs(conv.bias)
    return np.maximum(sums, weight.max((1, 2, 3)))


def _is_free(graph: Graph, parts: Int8Parts, node: Node) -> bool:
    """Whether the node can apply a gain, and each of its readers can undo it or pass it on."""

    def passes_on(reader: Node) -> bool:
        carried = reader.inputs[isinstance(reader.op, ops.Conv) :]
        if node.name not in carried:
            return True
        linear = only_moves(reader) or isinstance(reader.op, ops.Conv)
        return linear and {reader.name, *carried} <= set(parts.tensors)

    if isinstance(node.op, ops.Conv):
        makes = node.op.low in (0, -np.inf) and set(node.inputs[1:]) <= set(parts.tensors)
    else:
        makes = moves_bytes(node, parts.tensors)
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
