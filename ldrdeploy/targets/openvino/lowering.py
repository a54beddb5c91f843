"""The canonical graph as an OpenVINO model."""

import numpy as np

from ldrdeploy.graph import Graph, Node, ops
from ldrdeploy.graph.reference import public_shape
from ldrdeploy.quantize.plan import channel_sources, only_moves
from ldrdeploy.targets.openvino import ir, levels, operators
from ldrdeploy.targets.openvino.convolution import integer_conv
from ldrdeploy.targets.openvino.operators import Value, opset
from ldrdeploy.targets.openvino.runtime import openvino

INPUT_NAME = "image"


def lower(graph: Graph) -> openvino.Model:
    """A model that takes uint8 [1, H, W, 3], and returns [1, 8] and [1, n], or [1, H, W]."""
    _, height, width = graph.input.shape
    image = opset.parameter([1, height, width, 3], np.uint8, name=INPUT_NAME)
    values = {graph.input.name: _read_image(graph.input, image)}
    for node in graph.nodes[1:]:
        values[node.name] = _lower_node(graph, node, [values[name] for name in node.inputs])

    results = []
    for public, name in graph.outputs.items():
        results.append(operators.reshape(values[name], (1, *public_shape(graph, public))))
        results[-1].output(0).set_names({public})
    model = openvino.Model(results, [image], "localizer")
    model.set_rt_info(sum(_is_integer(graph, node) for node in graph.nodes), ir.INTEGER_LAYERS)
    # The names that OpenVINO makes up count every node that this process has ever made.
    for number, layer in enumerate(model.get_ordered_ops()[1:]):
        if layer.friendly_name == layer.name:
            layer.friendly_name = f"{layer.get_type_name()}{number}"
    return model


def _read_image(node: Node, image: Value) -> Value:
    assert isinstance(node.op, ops.Input)
    planes = levels.channels_first(opset.convert(image, np.float32))
    return levels.to_levels(planes) if node.quantization else levels.less(planes, node.op.mean)


def _lower_node(graph: Graph, node: Node, stored: list[Value]) -> Value:
    if _is_integer(graph, node):
        return integer_conv(graph, node, stored)
    if _moves_levels(graph, node):
        return operators.compute(node.op, stored, node.shape)
    forms = [graph[name].quantization for name in node.inputs]
    real = [levels.dequantize(value, form) for value, form in zip(stored, forms, strict=True)]
    result = operators.compute(node.op, real, node.shape)
    return levels.quantize(result, node.quantization) if node.quantization else result


def _is_integer(graph: Graph, node: Node) -> bool:
    integer = isinstance(node.op, ops.Conv) and node.op.integer
    return bool(integer and graph[node.inputs[0]].quantization)


def _moves_levels(graph: Graph, node: Node) -> bool:
    """Whether each level that a node writes is one that it read."""
    forms = [form for name in node.inputs if (form := graph[name].quantization)]
    if not (node.quantization and len(forms) == len(node.inputs) and only_moves(node)):
        return False
    read = np.hstack([(form.scale, form.zero_point) for form in forms])
    written = np.array([node.quantization.scale, node.quantization.zero_point])
    channels, sources = channel_sources(graph, node).T
    return np.array_equal(written[:, channels], read[:, sources])
