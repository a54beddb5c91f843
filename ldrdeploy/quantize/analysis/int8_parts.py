"""Which convolutions compute in integers, and which tensors are stored as bytes.

The tensors of a softmax and of a soft-argmax are never quantized.
A softmax over a heatmap gives one value near 1 and thousands that are far below 1 / 255. Together
those small values decide where the soft-argmax lands, and eight bits would round them all to zero.
Exporters write the same computation in several ways:

    p = Softmax(x)            or  exp(x) / sum(exp(x))  or  exp(LogSoftmax(x))  or  h / sum(h)
    corners = p @ grid        or  sum(p * grid)         or  (h @ grid) / sum(h)

A product with a constant grid is imported as a convolution, so it would otherwise be quantized.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from ldrdeploy.graph import Graph, Node, ops, reference

_MOVERS = (ops.Concat, ops.Slice, ops.DepthToSpace)
_FEW_VALUES = 16
"""A tensor this small holds results, such as four corners, and is no feature map."""
_REARRANGING = (ops.Reshape, ops.Transpose, ops.Slice, ops.Pad, ops.DepthToSpace)


@dataclass(frozen=True)
class Int8Parts:
    """The names of the integer convolutions and of the tensors stored as bytes, in graph order."""

    layers: tuple[str, ...]
    tensors: tuple[str, ...]


def int8_parts(graph: Graph, float_layers: Collection[str] = ()) -> Int8Parts:
    """Choose all convolutions that can be integer, except `float_layers`, and their inputs.

    A tensor that is only moved on its way to such a convolution is quantized where it is computed.
    The outputs and a softmax's probabilities are never quantized, so their readers stay in float.
    """
    return parts_for_layers(
        graph, [name for name in _possible_layers(graph) if name not in float_layers]
    )


def parts_for_layers(graph: Graph, layers: Sequence[str]) -> Int8Parts:
    """The parts that are INT8 if exactly these convolutions are integer."""
    tensors = {name for layer in layers for name in graph[layer].inputs}
    for node in reversed(graph.nodes):
        if node.name in tensors and only_moves(node):
            tensors.update(name for name in node.inputs if name not in graph.outputs.values())
    return Int8Parts(
        tuple(layers), tuple(node.name for node in graph.nodes if node.name in tensors)
    )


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
    """This is cached, because the search for mixed precision asks thousands of times."""
    exact = {*graph.outputs.values(), *probability_tensors(graph)}
    return tuple(
        node.name
        for node in graph.nodes
        if _can_be_integer(graph, node) and exact.isdisjoint(node.inputs)
    )


def _can_be_integer(graph: Graph, node: Node) -> bool:
    """Dense layers stay in float: they take almost no time, and their errors do not average out."""
    return (
        isinstance(node.op, ops.Conv)
        and graph[node.inputs[0]].shape[1:] != (1, 1)
        and math.prod(graph[node.inputs[0]].shape) > _FEW_VALUES
        and node.op.low <= 0 < node.op.high
    )


def probability_tensors(graph: Graph) -> set[str]:
    """The probabilities of `graph`, and what is computed from them and from constants alone.

    The search ends at an activation function, and where probabilities meet another tensor, as they
    do in attention. What follows is an ordinary feature map again, and may be quantized.
    """
    constants = _constants(graph)
    found = _normalised_by_their_sum(graph, constants)
    for node in graph.nodes:
        variables = [name in found for name in node.inputs if name not in constants]
        # A concatenation still holds the probabilities themselves, whatever it joins them to.
        carried = any(variables) and (all(variables) or isinstance(node.op, ops.Concat))
        if _is_exponential(node) or (carried and not _is_activation(node)):
            found.add(node.name)
    return found


def _is_exponential(node: Node) -> bool:
    match node.op:
        case ops.Softmax() | ops.Unary(kind="exp"):
            return True
    return False


def _is_activation(node: Node) -> bool:
    """A logarithm counts as one: it turns probabilities back into logits, and ends a softplus."""
    match node.op:
        case ops.Conv(low=low, high=high):
            return (low, high) != (-math.inf, math.inf)
        case ops.Unary(kind=kind):
            return kind not in ("abs", "sqrt")
    return False


def _constants(graph: Graph) -> set[str]:
    """The tensors that do not depend on the image."""
    constants: set[str] = set()
    for node in graph.nodes[1:]:
        if constants.issuperset(node.inputs):
            constants.add(node.name)
    return constants


def _normalised_by_their_sum(graph: Graph, constants: Collection[str]) -> set[str]:
    """Each tensor `h` for which the graph divides something by `sum(h)`.

    The sum may be scaled, or kept away from zero by a small constant. Layer normalisation divides
    by the square root of a sum, and so does not count.
    """
    found = set()
    for node in graph.nodes:
        if not (isinstance(node.op, ops.Binary) and node.op.kind == "div"):
            continue
        source, summed = graph[node.inputs[1]], False
        while len(variables := [name for name in source.inputs if name not in constants]) == 1:
            if isinstance(source.op, ops.Reduce) and source.op.kind in ("sum", "mean"):
                summed = True
            elif not isinstance(source.op, _REARRANGING) and (
                summed or not isinstance(source.op, ops.Binary | ops.Clip)
            ):
                break
            source = graph[variables[0]]
        # Dividing the image by its mean corrects its brightness. The image is bytes already.
        if summed and source is not graph.input:
            found.add(source.name)
    return found
