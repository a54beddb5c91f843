"""The kinds of node that planning and code generation tell apart."""

import numpy as np

from ldrdeploy.graph import Graph, Node, ops, reference

_COPYING = (ops.Concat, ops.DepthToSpace, ops.Reshape, ops.Slice, ops.Transpose)


def reads_image(graph: Graph, node: Node) -> bool:
    """Whether `node` is an integer convolution that reads the caller's pixels directly."""
    return graph.is_integer(node) and node.inputs[0] == graph.input.name


def is_depthwise(graph: Graph, node: Node) -> bool:
    return isinstance(node.op, ops.Conv) and node.op.depthwise and not reads_image(graph, node)


def is_pointwise(node: Node) -> bool:
    op = node.op
    return isinstance(op, ops.Conv) and op.kernel == op.strides == (1, 1) and not any(op.pads)


def is_elementwise(node: Node) -> bool:
    return isinstance(node.op, ops.Unary | ops.Binary | ops.Clip)


def is_global_mean(node: Node) -> bool:
    op = node.op
    return isinstance(op, ops.Reduce) and op.kind == "mean" and sorted(op.axes) == [1, 2]


def moves_bytes(graph: Graph, node: Node) -> bool:
    """Whether `node` only copies quantized values, with no change of scale or zero point."""
    op = node.op
    picks = (isinstance(op, ops.Pool) and op.kind == "max") or (
        isinstance(op, ops.Resize) and op.mode == "nearest"
    )
    sources = [graph[name] for name in node.inputs]
    if not (picks or isinstance(op, _COPYING)) or not all(n.quantization for n in [node, *sources]):
        return False

    def spread(part: str, of: Node) -> reference.Array:
        values = getattr(of.quantization, part).astype(np.float32)
        return np.broadcast_to(values[:, None, None], of.shape)

    return all(
        np.array_equal(
            reference.compute(op, [spread(part, source) for source in sources], node.shape),
            spread(part, node),
        )
        for part in ("scale", "zero_point")
    )
