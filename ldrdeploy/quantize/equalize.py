"""Per-channel ranges for targets that have one scale per tensor.

Given:   Conv(W) -> channels of unequal range -> Conv(V)
Result:  Conv(g * W) -> channels of equal range -> Conv(V / g)

This holds through ReLU6 too. A gain moves the bound down only as far as the end of the channel's
range, where quantization would clip it anyway.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ldrdeploy.graph import Graph, Node, ops
from ldrdeploy.quantize.plan import Plan, only_moves
from ldrdeploy.quantize.sharing import Channels, moves_bytes, share_ranges
from ldrdeploy.quantize.statistics import Floats, Range, Statistics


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
        makes = moves_bytes(node, plan.tensors)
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
