"""Plain and transposed convolutions."""

import math

import numpy as np

from ldrdeploy.graph import Node, ops
from ldrdeploy.importer.limits import check_tensor
from ldrdeploy.importer.movement import positions
from ldrdeploy.importer.operators.call import Call, Translation
from ldrdeploy.importer.operators.layout import reshaped, sliced, transposed
from ldrdeploy.importer.operators.windows import PLANES, as_image, padding_of, pair, whole, windowed
from ldrdeploy.importer.views import Array, View


def _conv_of_any_batch(call: Call) -> View:
    """Translate Conv, including TensorFlow's dilation, which splits an image into a batch.

    Given:   SpaceToBatch[d] -> Conv
    Result:  Conv with dilation d -> SpaceToBatch[d], which the BatchToSpace after it cancels
    """
    view, block = call.data, math.isqrt(call.data.shape[0])

    def dealt(table: Array) -> Array:
        channels, height, width = table.shape[-3:]
        blocks = table.reshape(channels, height // block, block, width // block, block)
        return blocks.transpose(2, 4, 0, 1, 3).reshape(-1, channels, *blocks.shape[1::2])

    shape = view.node.shape
    if block > 1 and view.shape == (block**2, shape[0], shape[1] / block, shape[2] / block):
        plain = not np.any(padding_of(call, view.node, pair(call, "kernel_shape", 2)))
        plain &= whole(pair(call, "strides", 1)) == (1, 1)
        if plain and np.array_equal(view.table, dealt(positions(shape))):
            return _conv(call, view.node, block).moved(dealt)
    return windowed(_conv)(call)


def _conv(call: Call, source: Node, spacing: int = 1) -> View:
    weight = _kernel(call)
    strides, dilations = pair(call, "strides", 1), pair(call, "dilations", 1) * spacing
    reach = (np.array(weight.shape[2:]) - 1) * dilations + 1
    before, after = padding_of(call, source, reach)
    conv = ops.Conv(
        weight,
        _bias(call, len(weight)),
        whole(strides),
        (*whole(before), *whole(after)),
        whole(np.where(reach > 1, dilations, 1)),
        call.attribute("group", 1),
    )
    size = (source.shape[1:] + before + after - reach) // strides + 1
    return as_image(call, call.data.draft.add(conv, [source], (len(weight), *size)))


def _conv_transpose(call: Call, source: Node) -> View:
    """Write ConvTranspose as a sub-pixel convolution, whose output channels are interleaved.

    Given:   ConvTranspose[C, kernel k, stride s]
    Result:  Conv[s * s * C, kernel ceil(k / s)] -> DepthToSpace[s] -> Slice
    """
    weight, groups = _kernel(call), call.attribute("group", 1)
    strides, dilations = pair(call, "strides", 1), pair(call, "dilations", 1)
    inputs, outputs = len(weight), weight.shape[1] * groups
    reach = (np.array(weight.shape[2:]) - 1) * dilations + 1
    full = (np.array(source.shape[1:]) - 1) * strides + reach + pair(call, "output_padding", 0)
    if call.attribute("output_shape") or call.attribute("auto_pad", "").startswith("SAME"):
        stated = call.attribute("output_shape")
        total = full - (np.array([1, *stated][-2:]) if stated else strides * source.shape[1:])
        start = (total.clip(0) + (call.attribute("auto_pad") != "SAME_UPPER")) // 2
        end = full - total + start
    else:
        start, after = padding_of(call, source, reach)
        end = full - after

    taps = -(-reach // strides)
    check_tensor(spread_shape := (inputs, outputs, *whole(taps * strides)))
    spread = np.zeros(spread_shape, np.float32)
    dilated = spread[:, :, : reach[0] : dilations[0], : reach[1] : dilations[1]]
    for group, rows in enumerate(np.split(np.arange(inputs), groups)):
        dilated[rows, group * weight.shape[1] : (group + 1) * weight.shape[1]] = weight[rows]
    phases = spread.reshape(inputs, outputs, taps[0], strides[0], taps[1], strides[1])
    kernel = phases[:, :, ::-1, :, ::-1].transpose(3, 5, 1, 0, 2, 4).reshape(-1, inputs, *taps)

    skipped = np.minimum(start // strides, taps - 1)
    size = np.maximum(-(-end // strides), source.shape[1:]) - skipped
    pads = (*whole(taps - 1 - skipped), *whole(size + skipped - source.shape[1:]))
    conv = ops.Conv(kernel, np.tile(_bias(call, outputs), strides.prod()), pads=pads)
    planes = as_image(call, call.data.draft.add(conv, [source], (len(kernel), *size)))
    blocks = transposed(reshaped(planes, (*strides, outputs, *size)), (2, 3, 0, 4, 1))
    image = as_image(call, reshaped(blocks, (1, outputs, *size * strides)).as_node(PLANES))
    crops = map(slice, start - skipped * strides, end - skipped * strides)
    return sliced(image, dict(enumerate(crops, 2)))


def _kernel(call: Call) -> Array:
    weight = call.weights(1)
    return weight if weight.ndim == 4 else weight[:, :, None]


def _bias(call: Call, outputs: int) -> Array:
    return np.zeros(outputs, np.float32) if call.constant(2) is None else call.weights(2)


OPERATORS: dict[str, Translation] = {
    "Conv": _conv_of_any_batch,
    "ConvTranspose": windowed(_conv_transpose),
}
