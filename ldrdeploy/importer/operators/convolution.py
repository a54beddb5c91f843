"""Sliding windows: convolutions and pooling, in one dimension or two."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal

import numpy as np

from ldrdeploy.errors import ModelError
from ldrdeploy.graph import Node, ops
from ldrdeploy.importer.limits import check_tensor
from ldrdeploy.importer.operators.call import Call, Translation
from ldrdeploy.importer.operators.layout import reshaped, sliced, transposed
from ldrdeploy.importer.views import Array, View

_PLANES = [[0, 1], [2], [3]]


def _windowed(translate: Callable[[Call, Node], View]) -> Translation:
    """Hands `translate` its input as planes. One dimension is taken as a single row."""

    def on_planes(call: Call) -> View:
        view = call.data
        if view.ndim not in (3, 4) or view.shape[0] != 1:
            raise ModelError(f"its input is {list(view.shape)}, and not one 1-D or 2-D image.")
        if view.ndim == 4:
            return translate(call, view.as_node(_PLANES))
        row = translate(call, view.as_node([[0, 1], [], [2]]))
        return row.moved(lambda table: table[:, :, 0])

    return on_planes


def _conv(call: Call, source: Node) -> View:
    weight = _kernel(call)
    strides, dilations = _pair(call, "strides", 1), _pair(call, "dilations", 1)
    reach = (np.array(weight.shape[2:]) - 1) * dilations + 1
    before, after = _pads(call, source, reach)
    conv = ops.Conv(
        weight,
        _bias(call, len(weight)),
        _whole(strides),
        (*_whole(before), *_whole(after)),
        _whole(np.where(reach > 1, dilations, 1)),
        call.attribute("group", 1),
    )
    size = (source.shape[1:] + before + after - reach) // strides + 1
    return _image(call, call.data.draft.add(conv, [source], (len(weight), *size)))


def _conv_transpose(call: Call, source: Node) -> View:
    """A plain convolution makes each phase of the output, and the phases are interleaved.

    Given:   ConvTranspose[C, kernel k, stride s]
    Result:  Conv[s * s * C, kernel ceil(k / s)] -> DepthToSpace[s] -> Slice
    """
    weight, groups = _kernel(call), call.attribute("group", 1)
    strides, dilations = _pair(call, "strides", 1), _pair(call, "dilations", 1)
    inputs, outputs = len(weight), weight.shape[1] * groups
    reach = (np.array(weight.shape[2:]) - 1) * dilations + 1
    full = (np.array(source.shape[1:]) - 1) * strides + reach + _pair(call, "output_padding", 0)
    if call.attribute("output_shape") or call.attribute("auto_pad", "").startswith("SAME"):
        stated = call.attribute("output_shape")
        total = full - (np.array([1, *stated][-2:]) if stated else strides * source.shape[1:])
        start = (total.clip(0) + (call.attribute("auto_pad") != "SAME_UPPER")) // 2
        end = full - total + start
    else:
        start, after = _pads(call, source, reach)
        end = full - after

    taps = -(-reach // strides)
    check_tensor(spread_shape := (inputs, outputs, *_whole(taps * strides)))
    spread = np.zeros(spread_shape, np.float32)
    dilated = spread[:, :, : reach[0] : dilations[0], : reach[1] : dilations[1]]
    for group, rows in enumerate(np.split(np.arange(inputs), groups)):
        dilated[rows, group * weight.shape[1] : (group + 1) * weight.shape[1]] = weight[rows]
    phases = spread.reshape(inputs, outputs, taps[0], strides[0], taps[1], strides[1])
    kernel = phases[:, :, ::-1, :, ::-1].transpose(3, 5, 1, 0, 2, 4).reshape(-1, inputs, *taps)

    skipped = np.minimum(start // strides, taps - 1)
    size = np.maximum(-(-end // strides), source.shape[1:]) - skipped
    pads = (*_whole(taps - 1 - skipped), *_whole(size + skipped - source.shape[1:]))
    conv = ops.Conv(kernel, np.tile(_bias(call, outputs), strides.prod()), pads=pads)
    planes = _image(call, call.data.draft.add(conv, [source], (len(kernel), *size)))
    blocks = transposed(reshaped(planes, (*strides, outputs, *size)), (2, 3, 0, 4, 1))
    image = _image(call, reshaped(blocks, (1, outputs, *size * strides)).as_node(_PLANES))
    crops = map(slice, start - skipped * strides, end - skipped * strides)
    return sliced(image, dict(enumerate(crops, 2)))


def _pool(kind: Literal["max", "mean"], call: Call, source: Node) -> View:
    draft, kernel, strides = (
        call.data.draft,
        _pair(call, "kernel_shape", 1),
        _pair(call, "strides", 1),
    )
    if (_pair(call, "dilations", 1) > 1).any():
        raise ModelError("dilated pooling cannot be compiled.")
    before, after = _pads(call, source, kernel)
    if call.attribute("count_include_pad") and (before + after).any():
        padding = ops.Pad((*_whole(before), *_whole(after)))
        size = source.shape[1:] + before + after
        source = draft.add(padding, [source], (source.shape.channels, *size))
        starts_before, before, after = size - after, before * 0, after * 0
    else:
        starts_before = source.shape[1:] + before
    room = source.shape[1:] + before + after - kernel
    size = room // strides + 1
    if call.attribute("ceil_mode"):
        size += (room % strides > 0) & (size * strides < starts_before)
        after = after + ((size - 1) * strides - room).clip(0)
    op: ops.Op = ops.Pool(kind, _whole(kernel), _whole(strides), (*_whole(before), *_whole(after)))
    if _whole(kernel) == source.shape[1:] and not (before + after).any():
        op = ops.Reduce(kind, (1, 2))
    return _image(call, draft.add(op, [source], (source.shape.channels, *size)))


def _pads(call: Call, source: Node, reach: Array) -> tuple[Array, Array]:
    """(top, left) and (bottom, right)."""
    if (automatic := call.attribute("auto_pad", "")).startswith("SAME"):
        size, strides = np.array(source.shape[1:]), _pair(call, "strides", 1)
        total = ((-(-size // strides) - 1) * strides + reach - size).clip(0)
        before = (total + (automatic == "SAME_LOWER")) // 2
        return before, total - before
    before, after = np.reshape(call.attribute("pads", [0, 0]), (2, -1))
    return np.array([0, *before][-2:]), np.array([0, *after][-2:])


def _pair(call: Call, name: str, default: int) -> Array:
    return np.array([default, default, *call.attribute(name, [])][-2:])


def _whole(pair: Sequence[int] | Array) -> tuple[int, int]:
    return int(pair[0]), int(pair[1])


def _kernel(call: Call) -> Array:
    weight = call.weights(1)
    return weight if weight.ndim == 4 else weight[:, :, None]


def _bias(call: Call, outputs: int) -> Array:
    return np.zeros(outputs, np.float32) if call.constant(2) is None else call.weights(2)


def _image(call: Call, node: Node) -> View:
    return call.data.like(node, _PLANES, (1, *node.shape))


OPERATORS: dict[str, Translation] = {
    "AveragePool": _windowed(partial(_pool, "mean")),
    "Conv": _windowed(_conv),
    "ConvTranspose": _windowed(_conv_transpose),
    "MaxPool": _windowed(partial(_pool, "max")),
}
