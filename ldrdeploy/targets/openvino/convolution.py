"""Integer convolutions, in the pattern that the CPU plugin fuses into one kernel.

    levels -> Convolution -> + bias -> [+ the residual's levels] -> levels, or a clipped float

Activation scales and zero points are folded into the weights' scales and the bias, so having one
for each channel costs no time. levels.py explains the term "levels".
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ldrdeploy.graph import Graph, Node, ops
from ldrdeploy.graph.arithmetic import stored_as, zero_point_sums
from ldrdeploy.targets.openvino import levels, operators
from ldrdeploy.targets.openvino.operators import Value, floats, opset, per_channel

_LANES = 16
"""The output channels that one AVX-512 instruction computes."""
_FINE_LEVELS = 2**22 + 1


def integer_conv(graph: Graph, node: Node, stored: Sequence[Value]) -> Value:
    """Lower an integer convolution. `stored` holds its input, and its residual if it has one."""
    output, channels = node.quantization, node.shape.channels
    residual = stored_as(graph[node.inputs[1]]) if len(stored) > 1 else None
    if output and residual:
        # The sum is expressed in units of the residual's scale, so that the residual's levels can
        # be added to it without being rescaled.
        step = output.scale.astype(np.float64) / residual.scale
        offset = output.zero_point * step - residual.zero_point
        sums = _sums(graph, node, stored[0], residual.scale, offset, 1)
        total = opset.add(_fusable(sums, reach=256 * (1 + step.max())), stored[1])
        return levels.to_levels(total, high=255 * step)

    pixels = _pixels_at_once(graph, node, node.conv)
    if output:
        sums = _sums(graph, node, stored[0], output.scale, output.zero_point, pixels)
        return levels.regrouped(levels.to_levels(sums), channels)
    sums = _sums(graph, node, stored[0], np.ones(channels), np.zeros(channels), pixels)
    if residual:
        sums = opset.add(sums, levels.dequantize(stored[1], residual))
    return levels.regrouped(operators.clip(sums, node.conv.low, node.conv.high), channels)


def _sums(
    graph: Graph,
    node: Node,
    source: Value,
    unit: NDArray[np.floating],
    offset: NDArray[np.number],
    pixels: int,
) -> Value:
    """(convolution + bias) / unit + offset."""
    conv, form = node.conv, stored_as(graph[node.inputs[0]])
    assert conv.integer is not None
    integer = conv.integer
    bias = integer.bias - zero_point_sums(integer.weight, form)
    if any(conv.pads) and form.zero_point.any():
        # The plugin pads with level 0 unless it subtracts the zero points itself. If the zero
        # points differ between channels, only its depthwise kernel subtracts them correctly, so
        # other convolutions get explicit padding.
        if conv.depthwise:
            source, bias = levels.less(source, form.zero_point), integer.bias.astype(np.int64)
        else:
            source, conv = levels.padded(source, conv.pads, form), replace(conv, pads=(0, 0, 0, 0))

    gain = integer.step.astype(np.float64) / unit
    weight = operators.grouped(_side_by_side(integer.weight, conv.strides[1], pixels), conv)
    kernel = opset.multiply(
        opset.convert(opset.constant(weight), np.float32),
        floats(np.tile(gain, pixels).reshape(*weight.shape[:-3], 1, 1, 1)),
    )
    strides = conv.strides[0], conv.strides[1] * pixels
    products = operators.convolve(source, kernel, replace(conv, strides=strides))
    products.friendly_name = node.name
    return opset.add(products, per_channel(np.tile(bias * gain + offset, pixels)))


def _pixels_at_once(graph: Graph, node: Node, conv: ops.Conv) -> int:
    """How many neighbouring output pixels to compute together, as the channels of one wider pixel.

    This fills the SIMD lanes of a layer that has few output channels.

    Separating the pixels afterwards is free only if the layer has no residual input and exactly one
    reader.
    """
    chained = len(node.inputs) == 1 and graph.only_reader(node.name)
    if conv.groups > 1 or conv.dilations[1] > 1 or not chained:
        return 1
    fitting = range(1, max(_LANES // node.shape.channels, 1) + 1)
    return max(count for count in fitting if node.shape.width % count == 0)


def _side_by_side(weight: NDArray[np.int8], stride: int, pixels: int) -> NDArray[np.int8]:
    """A copy of the filters for each of `pixels`, each one stride further right.

    Given:   a b c      at stride 1
    Result:  a b c 0    at stride 2, for two pixels
             0 a b c
    """
    margins = [(pixel * stride, (pixels - 1 - pixel) * stride) for pixel in range(pixels)]
    copies = [np.pad(weight, [(0, 0), (0, 0), (0, 0), margin]) for margin in margins]
    return np.ascontiguousarray(np.concatenate(copies))


def _fusable(sums: Value, reach: float) -> Value:
    """Pass `sums` through a FakeQuantize so fine that it leaves them practically unchanged.

    It clips at `reach` on both sides of zero, where the output saturates anyway.

    The plugin adds a residual inside an INT8 convolution only if a FakeQuantize comes first.
    """
    bounds = [floats(-reach), floats(reach)]
    return opset.fake_quantize(sums, *bounds, *bounds, _FINE_LEVELS)
