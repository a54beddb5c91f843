"""Lowers each operator to MIL, Core ML's intermediate language, on float [1, C, H, W] tensors."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ldrdeploy.graph import Shape, ops, reference
from ldrdeploy.targets.ios.coreml import builder as mb

Value = Any
"""A MIL variable, or a numpy constant."""
Float = type[np.float16] | type[np.float32]

_BINARY = {"div": "real_div", "min": "minimum", "max": "maximum"}


def compute(op: ops.Op, inputs: Sequence[Value], shape: Shape, dtype: Float) -> Value:
    """Any operator but a convolution, on inputs of `dtype`."""
    x = inputs[0]
    match op:
        case ops.MatMul(transposed=(left, right)):
            return mb.matmul(x=x, y=inputs[1], transpose_x=left, transpose_y=right)
        case ops.Pool(kind="max"):
            return mb.max_pool(x=x, kernel_sizes=op.kernel, **_window(op))
        case ops.Pool():
            return mb.avg_pool(
                x=x, kernel_sizes=op.kernel, exclude_padding_from_average=True, **_window(op)
            )
        case ops.Reduce():
            axes = [axis + 1 for axis in op.axes]
            return getattr(mb, f"reduce_{op.kind}")(x=x, axes=axes, keep_dims=True)
        case ops.Resize():
            return _resize(op, x, shape, dtype)
        case ops.DepthToSpace():
            return mb.depth_to_space(x=x, block_size=op.block)
        case ops.Unary(kind="hard_swish"):
            return mb.mul(x=x, y=mb.sigmoid_hard(x=x, alpha=dtype(1 / 6), beta=dtype(0.5)))
        case ops.Unary():
            return getattr(mb, op.kind)(x=x)
        case ops.Binary():
            return getattr(mb, _BINARY.get(op.kind, op.kind))(x=x, y=inputs[1])
        case ops.Clip():
            return clip(x, op.low, op.high, dtype)
        case ops.Softmax():
            return mb.softmax(x=x, axis=op.axis + 1)
        case ops.Concat():
            return mb.concat(values=list(inputs), axis=op.axis + 1)
        case ops.Slice():
            ends = np.add(op.starts, np.multiply(op.steps, np.subtract(shape, 1))) + 1
            bounds = {"begin": [0, *op.starts], "end": [1, *ends.tolist()]}
            return mb.slice_by_index(x=x, stride=[1, *op.steps], **bounds)
        case ops.Pad():
            mode = "replicate" if op.mode == "edge" else op.mode
            pad = [0, 0, 0, 0, *_by_axis(op.pads)]
            return mb.pad(x=x, pad=pad, mode=mode, constant_val=dtype(op.value))
        case ops.Transpose():
            return mb.transpose(x=x, perm=[0, *(axis + 1 for axis in op.order)])
        case ops.Reshape():
            return mb.reshape(x=x, shape=[1, *shape])
    raise ValueError(f"{op} is not computed from other tensors alone")


def convolve(conv: ops.Conv, inputs: Sequence[Value], weight: Value, dtype: Float) -> Value:
    result = mb.conv(
        x=inputs[0],
        weight=weight,
        bias=conv.bias.astype(dtype),
        dilations=conv.dilations,
        groups=conv.groups,
        **_window(conv),
    )
    for residual in inputs[1:]:
        result = mb.add(x=result, y=residual)
    return clip(result, conv.low, conv.high, dtype)


def clip(x: Value, low: float, high: float, dtype: Float) -> Value:
    if (low, high) == (-math.inf, math.inf):
        return x
    if (low, high) == (0, math.inf):
        return mb.relu(x=x)
    if (low, high) == (0, 6):
        return mb.relu6(x=x)
    largest = float(np.finfo(dtype).max)
    return mb.clip(x=x, alpha=dtype(max(low, -largest)), beta=dtype(min(high, largest)))


def _resize(resize: ops.Resize, x: Value, shape: Shape, dtype: Float) -> Value:
    """Use Core ML's upsampling if it samples the same positions, and else two matrix products."""
    sizes = list(zip(x.shape[2:], shape[1:], strict=True))

    def matrices(op: ops.Resize) -> list[Value]:
        return [reference.resample(op, np.eye(old)[None], 2, new)[0] for old, new in sizes]

    rows, columns = wanted = matrices(resize)
    if all(new % old == 0 for old, new in sizes):
        down, across = (new // old for old, new in sizes)
        factors = {"scale_factor_height": down, "scale_factor_width": across}
        if all(map(np.array_equal, wanted, matrices(ops.Resize("nearest", "asymmetric")))):
            return mb.upsample_nearest_neighbor(x=x, **factors)
        if resize.mode == "linear" and resize.coordinates != "asymmetric":
            aligned = resize.coordinates == "align_corners"
            return mb.upsample_bilinear(x=x, align_corners=aligned, **factors)
    return mb.matmul(x=rows.T.astype(dtype), y=mb.matmul(x=x, y=columns.astype(dtype)))


def _window(op: ops.Conv | ops.Pool) -> dict[str, Any]:
    return {"strides": op.strides, "pad_type": "custom", "pad": _by_axis(op.pads)}


def _by_axis(pads: ops.Pads) -> list[int]:
    top, left, bottom, right = pads
    return [top, bottom, left, right]
