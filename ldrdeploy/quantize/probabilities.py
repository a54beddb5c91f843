"""Finds the tensors of a softmax and of a soft-argmax, which are never quantized.

A softmax over a heatmap gives one value near 1 and thousands that are far below 1 / 255. Together
those small values decide where the soft-argmax lands, and eight bits would round them all to zero.
Exporters write the same computation in several ways:

    p = Softmax(x)            or  exp(x) / sum(exp(x))  or  exp(LogSoftmax(x))  or  h / sum(h)
    corners = p @ grid        or  sum(p * grid)         or  (h @ grid) / sum(h)

A product with a constant grid is imported as a convolution, so it would otherwise be quantized.
"""

import math
from collections.abc import Collection

from ldrdeploy.graph import Graph, Node, ops

_REARRANGING = (ops.Reshape, ops.Transpose, ops.Slice, ops.Pad, ops.DepthToSpace)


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
