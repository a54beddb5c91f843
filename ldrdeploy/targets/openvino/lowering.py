"""The canonical graph as an OpenVINO model."""

from dataclasses import replace

import numpy as np

from ldrdeploy.graph import Graph, Node, Quantization, ops, reference
from ldrdeploy.graph.arithmetic import stored_as
from ldrdeploy.graph.export import INPUT_NAME
from ldrdeploy.quantize.analysis.int8_parts import channel_sources, only_moves
from ldrdeploy.targets.openvino import ir, levels, operators
from ldrdeploy.targets.openvino.convolution import integer_conv
from ldrdeploy.targets.openvino.operators import Value, opset
from ldrdeploy.targets.openvino.runtime import openvino


def lower(graph: Graph) -> openvino.Model:
    """A model that takes uint8 [1, H, W, 3], and returns [1, 8] and [1, n], or [1, H, W]."""
    _, height, width = graph.input.shape
    image = opset.parameter([1, height, width, 3], np.uint8, name=INPUT_NAME)
    values = {graph.input.name: _read_image(graph.input, image)}
    for node in graph.nodes[1:]:
        values[node.name] = _lower_node(graph, node, [values[name] for name in node.inputs])

    results = []
    for public, name in graph.outputs.items():
        results.append(operators.reshape(values[name], (1, *reference.public_shape(graph, public))))
        results[-1].output(0).set_names({public})
    model = openvino.Model(results, [image], "localizer")
    model.set_rt_info(sum(graph.is_integer(node) for node in graph.nodes), ir.INTEGER_LAYERS)
    # OpenVINO numbers its default layer names with a process-wide counter. Renumbering them makes
    # the file the same on every run.
    for number, layer in enumerate(model.get_ordered_ops()[1:]):
        if layer.friendly_name == layer.name:
            layer.friendly_name = f"{layer.get_type_name()}{number}"
    return model


def _read_image(node: Node, image: Value) -> Value:
    assert isinstance(node.op, ops.Input)
    planes = levels.channels_first(opset.convert(image, np.float32))
    return levels.to_levels(planes) if node.quantization else levels.less(planes, node.op.mean)


def _lower_node(graph: Graph, node: Node, stored: list[Value]) -> Value:
    """Lower one node. The result is its levels if it is quantized, and otherwise its real value."""
    if isinstance(node.op, ops.Constant):
        return operators.floats(reference.evaluate(graph, node, [])[None])
    if graph.is_integer(node):
        return integer_conv(graph, node, stored)
    if isinstance(node.op, ops.Concat) and node.quantization:
        parts = zip(node.inputs, stored, _shares(graph, node, node.op.axis), strict=True)
        return levels.joined([_part(graph[name], *rest) for name, *rest in parts], node.op.axis + 1)
    if _moves_levels(graph, node):
        return operators.compute(node.op, stored, node.shape)

    op, forms = node.op, [graph[name].quantization for name in node.inputs]
    real = [levels.dequantize(value, form) for value, form in zip(stored, forms, strict=True)]
    if isinstance(op, ops.Conv) and forms[0]:
        # Fold the input's scales into the weights here. Otherwise the plugin does so itself, and
        # loses the attribute that keeps the layer in float32.
        scales = forms[0].scale.reshape(op.groups, -1, 1, 1).repeat(len(op.weight) // op.groups, 0)
        op = replace(op, weight=op.weight * scales)
        real[0] = levels.less(stored[0], forms[0].zero_point)
    result = operators.compute(op, real, node.shape)
    if isinstance(op, ops.MatMul) and _is_scaled_by_channel(graph, node):
        # The plugin would fuse the per-channel scales into the MatMul, and then apply them along
        # the last axis instead of the channels. A 1x1 pooling changes no value, and prevents that
        # fusion.
        result = operators.compute(ops.Pool("mean", (1, 1), (1, 1)), [result], node.shape)
    return levels.quantize(result, node.quantization) if node.quantization else result


def _is_scaled_by_channel(graph: Graph, node: Node) -> bool:
    """Whether the result reaches a quantization or a per-channel constant through element-wise
    operators alone.
    """
    if node.quantization:
        return True
    reader = graph.only_reader(node.name)
    if reader is None or not isinstance(reader.op, ops.Unary | ops.Binary | ops.Clip):
        return False
    constants = [graph[name] for name in reader.inputs if isinstance(graph[name].op, ops.Constant)]
    by_channel = any(one.shape.channels > 1 and one.shape[1:] == (1, 1) for one in constants)
    return by_channel or _is_scaled_by_channel(graph, reader)


def _shares(graph: Graph, concat: Node, axis: int) -> list[Quantization]:
    """The quantization that each input has once it is part of `concat`."""
    form = stored_as(concat)
    if axis:
        return [form] * len(concat.inputs)
    ends = np.cumsum([graph[name].shape.channels for name in concat.inputs])[:-1]
    return list(map(Quantization, np.split(form.scale, ends), np.split(form.zero_point, ends)))


def _part(node: Node, stored: Value, wanted: Quantization) -> Value:
    """Requantize one input of a concatenation to the scales and zero points of `wanted`."""
    form = node.quantization
    if isinstance(node.op, ops.Constant):
        real = reference.dequantize(stored.get_data()[0], form)
        return opset.constant(reference.quantize(real, wanted)[None])
    if form and _same(form, wanted):
        return stored
    return levels.quantize(levels.dequantize(stored, form), wanted)


def _moves_levels(graph: Graph, node: Node) -> bool:
    """Whether a node with one input only copies levels, so that it needs no requantization."""
    read, written = graph[node.inputs[0]].quantization, node.quantization
    if not (read and written and only_moves(node)):
        return False
    channels, sources = channel_sources(graph, node).T
    return _same(
        Quantization(written.scale[channels], written.zero_point[channels]),
        Quantization(read.scale[sources], read.zero_point[sources]),
    )


def _same(first: Quantization, second: Quantization) -> bool:
    return bool(((first.scale == second.scale) & (first.zero_point == second.zero_point)).all())
