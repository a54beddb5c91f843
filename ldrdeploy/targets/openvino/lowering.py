"""The canonical graph as an OpenVINO model, in the patterns that its CPU plugin fuses.

A quantized tensor travels as its *levels*, the stored numbers 0 to 255 that a FakeQuantize puts
out. Scales and zero points go into the neighbouring convolutions' constants, so per-channel ones
cost nothing, and the FakeQuantize itself becomes the kernel's saturating store.
"""

import numpy as np
from numpy.typing import ArrayLike

from ldrdeploy.graph import Graph, Node, Quantization, ops
from ldrdeploy.graph.arithmetic import stored_as
from ldrdeploy.graph.reference import public_shape
from ldrdeploy.targets.openvino import operators
from ldrdeploy.targets.openvino.operators import Value, floats, integers, opset, per_channel
from ldrdeploy.targets.openvino.runtime import openvino

INPUT_NAME = "image"
_FINE_LEVELS = 2**22 + 1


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
    # The names that OpenVINO makes up count every node that this process has ever made.
    for number, layer in enumerate(model.get_ordered_ops()[1:]):
        if layer.friendly_name == layer.name:
            layer.friendly_name = f"{layer.get_type_name()}{number}"
    return model


def _read_image(node: Node, image: Value) -> Value:
    assert isinstance(node.op, ops.Input)
    planes = opset.transpose(opset.convert(image, np.float32), integers([0, 3, 1, 2]))
    return _levels(planes) if node.quantization else _less(planes, node.op.mean)


def _lower_node(graph: Graph, node: Node, stored: list[Value]) -> Value:
    forms = [graph[name].quantization for name in node.inputs]
    if isinstance(node.op, ops.Conv) and node.op.integer and forms[0]:
        return _integer_conv(graph, node, node.op, stored)
    real = [_dequantize(value, form) for value, form in zip(stored, forms, strict=True)]
    result = operators.compute(node.op, real, node.shape)
    return _quantize(result, node.quantization) if node.quantization else result


def _integer_conv(graph: Graph, node: Node, conv: ops.Conv, stored: list[Value]) -> Value:
    """levels -> Convolution -> + bias -> [+ the residual's levels] -> levels, or a clipped float.

    The sum is scaled to the residual's levels if there is one, and otherwise to the output's.
    """
    source, *residuals = (stored_as(graph[name]) for name in node.inputs)
    output = node.quantization
    if residuals:
        unit, offset = residuals[0].scale, -residuals[0].zero_point.astype(np.float64)
    elif output:
        unit, offset = output.scale, output.zero_point.astype(np.float64)
    else:
        unit, offset = np.ones(node.shape.channels, np.float32), np.zeros(node.shape.channels)
    sums = _scaled_sums(node.name, conv, stored[0], source, unit, offset)

    if residuals and output:
        reach = 256 * (1 + float(np.max(output.scale / unit)))
        total = opset.add(_fusable(sums, reach), stored[1])
        return _quantize(total, Quantization(output.scale / unit, output.zero_point))
    if output:
        return _levels(sums)
    if residuals:
        sums = opset.multiply(opset.add(sums, stored[1]), per_channel(unit))
    return operators.clip(sums, conv.low, conv.high)


def _scaled_sums(
    name: str, conv: ops.Conv, levels: Value, form: Quantization, unit: ArrayLike, offset: ArrayLike
) -> Value:
    """(convolution + bias) / unit + offset."""
    assert conv.integer is not None
    bias = conv.integer.bias.astype(np.float64)
    if any(conv.pads):
        levels = _less(levels, form.zero_point)
    else:
        bias -= zero_point_sums(conv, form)
    gain = conv.integer.step.astype(np.float64) / unit
    weight = operators.grouped(conv.integer.weight, conv)
    kernel = opset.multiply(
        opset.convert(opset.constant(np.ascontiguousarray(weight)), np.float32),
        floats(gain.reshape(*weight.shape[:-3], 1, 1, 1)),
    )
    sums = operators.convolve(levels, kernel, conv)
    sums.friendly_name = name
    return opset.add(sums, per_channel(bias * gain + offset))


def zero_point_sums(conv, form):
    taps = conv.integer.weight.sum(axis=(2, 3), dtype=np.int64)
    zero_points = form.zero_point.reshape(conv.groups, 1, -1)
    return (taps.reshape(conv.groups, -1, taps.shape[1]) * zero_points).sum(2).ravel()


def _fusable(sums: Value, reach: float) -> Value:
    """`sums`, all but unchanged within `reach` of zero, beyond which the output saturates anyway.

    The plugin adds a residual inside an INT8 convolution only if a FakeQuantize comes first.
    """
    bounds = [floats(-reach), floats(reach)]
    return opset.fake_quantize(sums, *bounds, *bounds, _FINE_LEVELS)


def _levels(value: Value, low: ArrayLike = 0, high: ArrayLike = 255) -> Value:
    return opset.fake_quantize(value, _compact(low), _compact(high), floats(0), floats(255), 256)


def _quantize(real: Value, form: Quantization) -> Value:
    zero_point = form.zero_point.astype(np.float64)
    return _levels(real, -zero_point * form.scale, (255 - zero_point) * form.scale)


def _dequantize(stored: Value, form: Quantization | None) -> Value:
    if form is None:
        return stored
    return opset.multiply(_less(stored, form.zero_point), _compact(form.scale))


def _less(value: Value, amounts: ArrayLike) -> Value:
    return opset.subtract(value, _compact(amounts)) if np.any(amounts) else value


def _compact(values: ArrayLike) -> Value:
    """A constant per channel, or a scalar where all are equal, which has faster kernels."""
    return per_channel(values) if np.ptp(values) else floats(np.ravel(values)[0])
