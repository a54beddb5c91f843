"""Lowers each operator to OpenVINO operations on float [1, channels, height, width] tensors."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ldrdeploy.graph import Shape, ops
from ldrdeploy.targets.openvino.runtime import openvino

opset = openvino.opset13
Value = Any
"""An output of an OpenVINO node, or a node that has only one."""

_UNARY = {
    "abs": opset.abs,
    "sqrt": opset.sqrt,
    "exp": opset.exp,
    "log": opset.log,
    "erf": opset.erf,
    "tanh": opset.tanh,
    "sigmoid": opset.sigmoid,
    "silu": opset.swish,
    "hard_swish": opset.hswish,
    "gelu": lambda value: opset.gelu(value, "erf"),
}
_BINARY = {
    "add": opset.add,
    "sub": opset.subtract,
    "mul": opset.multiply,
    "div": opset.divide,
    "min": opset.minimum,
    "max": opset.maximum,
}


def compute(op: ops.Op, inputs: Sequence[Value], shape: Shape) -> Value:
    match op:
        case ops.Conv():
            result = convolve(inputs[0], floats(grouped(op.weight, op)), op)
            for addend in (per_channel(op.bias), *inputs[1:]):
                result = opset.add(result, addend)
            return clip(result, op.low, op.high)
        case ops.MatMul():
            return opset.matmul(*inputs, *op.transposed)
        case ops.Pool(kind="max"):
            window = op.strides, op.pads[:2], op.pads[2:], op.kernel
            return openvino.opset1.max_pool(inputs[0], *window)
        case ops.Pool():
            window = op.strides, op.pads[:2], op.pads[2:], op.kernel
            return opset.avg_pool(inputs[0], *window, exclude_pad=True)
        case ops.Reduce(kind="max" | "min"):
            return _extreme(op, inputs[0])
        case ops.Reduce():
            reduce = getattr(opset, f"reduce_{op.kind}")
            return reduce(inputs[0], integers(np.add(op.axes, 1)), keep_dims=True)
        case ops.Resize():
            return _resize(op, inputs[0], shape)
        case ops.DepthToSpace():
            return opset.depth_to_space(inputs[0], "blocks_first", op.block)
        case ops.Unary():
            return _UNARY[op.kind](inputs[0])
        case ops.Binary():
            return _BINARY[op.kind](*inputs)
        case ops.Clip():
            return clip(inputs[0], op.low, op.high)
        case ops.Softmax():
            return opset.softmax(inputs[0], op.axis + 1)
        case ops.Concat():
            return opset.concat(list(inputs), op.axis + 1)
        case ops.Slice():
            ends = np.add(op.starts, np.multiply(op.steps, shape))
            bounds = np.array([op.starts, ends, op.steps, (1, 2, 3)])
            return opset.slice(inputs[0], *map(integers, bounds))
        case ops.Pad():
            before, after = integers([0, 0, *op.pads[:2]]), integers([0, 0, *op.pads[2:]])
            return opset.pad(inputs[0], before, after, op.mode, floats(op.value))
        case ops.Transpose():
            return opset.transpose(inputs[0], integers([0, *np.add(op.order, 1)]))
        case ops.Reshape():
            return reshape(inputs[0], (1, *shape))
    raise ValueError(f"{op} is not computed from other tensors")


def convolve(source: Value, kernel: Value, conv: ops.Conv) -> Value:
    convolution = opset.convolution if conv.groups == 1 else opset.group_convolution
    return convolution(source, kernel, conv.strides, conv.pads[:2], conv.pads[2:], conv.dilations)


def grouped(weight: NDArray[Any], conv: ops.Conv) -> NDArray[Any]:
    """`weight` with the leading axis of groups that a grouped convolution wants."""
    return weight if conv.groups == 1 else weight.reshape(conv.groups, -1, *weight.shape[1:])


def clip(value: Value, low: float, high: float) -> Value:
    if (low, high) == (-math.inf, math.inf):
        return value
    if (low, high) == (0, math.inf):
        return opset.relu(value)
    largest = float(np.finfo(np.float32).max)
    return opset.clamp(value, max(low, -largest), min(high, largest))


def reshape(value: Value, shape: Sequence[int]) -> Value:
    return opset.reshape(value, integers(shape), special_zero=False)


def floats(values: ArrayLike) -> Value:
    return opset.constant(np.array(values, np.float32))


def integers(values: ArrayLike) -> Value:
    return opset.constant(np.array(values, np.int64))


def per_channel(values: ArrayLike) -> Value:
    return floats(np.reshape(values, (1, -1, 1, 1)))


def _resize(resize: ops.Resize, source: Value, shape: Shape) -> Value:
    """Use version 4 of Interpolate. On later versions the plugin drops the float32 attribute."""
    scales = floats(np.divide(shape[1:], tuple(source.shape)[2:]))
    return openvino.opset10.interpolate(
        source,
        integers(shape[1:]),
        scales,
        "nearest" if resize.mode == "nearest" else "linear_onnx",
        "sizes",
        coordinate_transformation_mode=resize.coordinates,
        nearest_mode=resize.rounding,
        axes=integers([2, 3]),
    )


def _extreme(reduce: ops.Reduce, value: Value) -> Value:
    """Reduce with TopK. The plugin miscomputes a ReduceMax or ReduceMin before a FakeQuantize."""
    for axis in reduce.axes:
        value = opset.topk(value, integers(1), axis + 1, reduce.kind, "none").output(0)
    return value
