"""Which convolutions compute in integers, and which tensors are stored as bytes."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from ldrdeploy.graph import Graph, Node, ops, reference
from ldrdeploy.quantize.probabilities import probability_tensors

_MOVERS = (ops.Concat, ops.Slice, ops.DepthToSpace)
_FEW_VALUES = 16
"""A tensor this small holds results, such as four corners, and is no feature map."""


@dataclass(frozen=True)
class Plan:
    """Both are names of nodes, in the graph's order."""

    layers: tuple[str, ...]
    tensors: tuple[str, ...]


def make_plan(graph: Graph, raised: Collection[str] = ()) -> Plan:
    """Every convolution that can is integer, unless `raised`. Only what those read is quantized.

    A tensor that merely gets moved on its way to one is quantized where it is made. The outputs and
    the probabilities of a softmax are never quantized, so what reads them stays in float.
    """
    return plan_for(graph, [name for name in _possible_layers(graph) if name not in raised])


def plan_for(graph: Graph, layers: Sequence[str]) -> Plan:
    """The plan in which exactly these convolutions are integer."""
    tensors = {name for layer in layers for name in graph[layer].inputs}
    for node in reversed(graph.nodes):
        if node.name in tensors and only_moves(node):
            tensors.update(name for name in node.inputs if name not in graph.outputs.values())
    return Plan(tuple(layers), tuple(node.name for node in graph.nodes if node.name in tensors))


def only_moves(node: Node) -> bool:
    """Whether a node writes only values that it read, from channels known beforehand."""
    match node.op:
        case ops.Pool(kind="max") | ops.Resize(mode="nearest"):
            return True
    return isinstance(node.op, _MOVERS)


def channel_sources(graph: Graph, node: Node) -> NDArray[np.int64]:
    """Rows of (output channel, input channel) for a node that only moves.

    Input channels are numbered through all the node's inputs.
    """
    shapes = [graph[name].shape for name in node.inputs]
    starts = np.cumsum([0, *(shape.channels for shape in shapes)])
    labels = [
        np.broadcast_to(np.arange(start, end, dtype=np.float32)[:, None, None], shape)
        for start, end, shape in zip(starts, starts[1:], shapes, strict=False)
    ]
    if isinstance(node.op, ops.Pool | ops.Resize):
        moved = labels[0][:, :1, :1]
    else:
        moved = reference.compute(node.op, labels, node.shape)
    return np.array(
        [(channel, source) for channel, plane in enumerate(moved) for source in np.unique(plane)],
        np.int64,
    )


@lru_cache(maxsize=1)
def _possible_layers(graph: Graph) -> tuple[str, ...]:
    """The search for mixed precision asks for thousands of plans of one graph."""
    exact = {*graph.outputs.values(), *probability_tensors(graph)}
    return tuple(
        node.name
        for node in graph.nodes
        if _can_be_integer(graph, node) and exact.isdisjoint(node.inputs)
    )


def _can_be_integer(graph: Graph, node: Node) -> bool:
    """Dense layers are not: they take next to no time, and their errors are not averaged out."""
    return (
        isinstance(node.op, ops.Conv)
        and graph[node.inputs[0]].shape[1:] != (1, 1)
        and math.prod(graph[node.inputs[0]].shape) > _FEW_VALUES
        and node.op.low <= 0 < node.op.high
    )
