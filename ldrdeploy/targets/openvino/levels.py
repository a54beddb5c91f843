"""Operations on quantized tensors.

A quantized tensor passes through the OpenVINO model as its *levels*: the stored integers from 0 to
255, without scale or zero point applied.

A FakeQuantize whose output is levels tells the CPU plugin to keep the tensor in uint8. The plugin
fuses it into the kernel before it, as that kernel's saturating store.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ldrdeploy.graph import Quantization, ops
from ldrdeploy.targets.openvino.operators import (
    Value,
    floats,
    integers,
    opset,
    per_channel,
    reshape,
)


def to_levels(value: Value, low: ArrayLike = 0, high: ArrayLike = 255) -> Value:
    """Round `value` to bytes, of which 0 stands for `low` and 255 for `high`."""
    return opset.fake_quantize(value, _compact(low), _compact(high), floats(0), floats(255), 256)


def quantize(real: Value, form: Quantization) -> Value:
    zero_point = form.zero_point.astype(np.float64)
    return to_levels(real, -zero_point * form.scale, (255 - zero_point) * form.scale)


def dequantize(stored: Value, form: Quantization | None) -> Value:
    if form is None:
        return stored
    return opset.multiply(less(stored, form.zero_point), _compact(form.scale))


def less(value: Value, amounts: ArrayLike) -> Value:
    return opset.subtract(value, _compact(amounts)) if np.any(amounts) else value


def padded(levels: Value, pads: ops.Pads, form: Quantization) -> Value:
    """Pad `levels` with each channel's zero point."""
    top, left, bottom, right = pads
    _, channels, height, width = levels.shape

    def border(rows: int, columns: int) -> list[Value]:
        filled = np.full((1, rows, columns, channels), form.zero_point)
        return [opset.constant(filled)] if filled.size else []

    pixels = opset.convert(_channels_last(levels), np.uint8)
    pixels = opset.concat([*border(height, left), pixels, *border(height, right)], 2)
    width += left + right
    pixels = opset.concat([*border(top, width), pixels, *border(bottom, width)], 1)
    return to_levels(channels_first(opset.convert(pixels, np.float32)))


def joined(parts: Sequence[Value], axis: int) -> Value:
    """Concatenate levels as uint8.

    If this were done in float, a constant part would make the plugin drop the quantization.
    """
    pixels = opset.concat([opset.convert(part, np.uint8) for part in parts], axis)
    return to_levels(opset.convert(pixels, np.float32))


def regrouped(tensor: Value, channels: int) -> Value:
    """Reinterpret each row as pixels of `channels` channels. The plugin moves no data for this."""
    _, old_channels, height, width = tensor.shape
    if channels == old_channels:
        return tensor
    shape = (1, height, width * old_channels // channels, channels)
    return channels_first(reshape(_channels_last(tensor), shape))


def channels_first(tensor: Value) -> Value:
    return opset.transpose(tensor, integers([0, 3, 1, 2]))


def _channels_last(tensor: Value) -> Value:
    return opset.transpose(tensor, integers([0, 2, 3, 1]))


def _compact(values: ArrayLike) -> Value:
    """A per-channel constant, or a scalar if all values are equal, since scalars run faster."""
    return per_channel(values) if np.ptp(values) else floats(np.ravel(values)[0])
