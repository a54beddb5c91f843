"""The image as a quantized tensor."""

from dataclasses import replace

import numpy as np

from ldrdeploy.graph import Graph, Node, Quantization, Shape, ops


def with_whole_mean(graph: Graph) -> Graph:
    """Round the input's mean, which is to be its zero point, and make up for that behind it.

    A convolution does so in its bias, which leaves its padding at most half a grey level off.
    Anything else reads the sum of the image and a constant.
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


def pixel_form(image: Node) -> Quantization:
    """The pixels themselves, with no rounding."""
    assert isinstance(image.op, ops.Input)
    return Quantization(np.ones(3, np.float32), np.array(image.op.mean, np.uint8))
