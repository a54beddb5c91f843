"""Rounds the input's mean, so that the image's own bytes are its quantized values."""

from dataclasses import replace

import numpy as np

from ldrdeploy.graph import Graph, Node, Shape, ops


def round_input_mean(graph: Graph) -> Graph:
    """Round the input's mean, which becomes its zero point, and compensate in its readers.

    A convolution compensates in its bias, which leaves its padding at most half a grey level
    off. Any other reader gets the sum of the image and a constant.
    """
    image = graph.input
    assert isinstance(image.op, ops.Input)
    red, green, blue = whole = np.rint(image.op.mean).clip(0, 255).tolist()
    offset = np.subtract(whole, image.op.mean, dtype=np.float32)
    if not offset.any():
        return graph
    constant = Node(f"{image.name}/offset", ops.Constant(offset), (), Shape(3, 1, 1))
    exact = Node(f"{image.name}/exact", ops.Binary("add"), (image.name, constant.name), image.shape)

    def mended(node: Node) -> Node:
        conv = node.op
        if isinstance(conv, ops.Conv) and node.inputs == (image.name,) and max(abs(offset)) <= 0.5:
            taps = conv.weight.sum((2, 3)).reshape(conv.groups, -1, conv.weight.shape[1])
            bias = conv.bias + (taps @ offset.reshape(conv.groups, -1, 1)).ravel()
            return replace(node, op=replace(conv, bias=bias))
        inputs = (exact.name if name == image.name else name for name in node.inputs)
        return replace(node, inputs=tuple(inputs))

    first = replace(image, op=ops.Input((red, green, blue)))
    nodes = (first, constant, exact, *map(mended, graph.nodes[1:]))
    return replace(graph, nodes=nodes).without_unused()
