"""One convolution's integers: its steps, its shift, its weights and its bias."""

from dataclasses import replace

import numpy as np

from ldrdeploy.graph import Node, Quantization, arithmetic, ops
from ldrdeploy.quantize.constraints import Constraints
from ldrdeploy.quantize.forms import half_precision
from ldrdeploy.quantize.plan import conv_of
from ldrdeploy.quantize.rounding import Rounder
from ldrdeploy.quantize.statistics import Floats, Moments

_MAX_WEIGHT = 127
_MAX_PAIRED_WEIGHT = 64
"""Two products of this and 255 still fit 16 bits."""
_MAX_BIAS = 2**29
"""This leaves room in 32 bits for the products and the zero points."""
_SMALLEST_STEP = 1e-30
_MAX_SHIFT = 6
_UNSHIFTED_NOISE = 0.25
"""Doing without a shift may add this much variance, relative to the rounding of the output."""
_MAX_WIDENING = 1.01
"""How far past the bounds of its activation an output's range may end up."""


def integer_layer(
    node: Node, sources: list[Node], moments: Moments, constraints: Constraints
) -> Node:
    """`node` with integer weights, and with its output's scales made exact for them.

    A layer that the integers cannot express comes back as it is, and so computes in float.
    """
    inputs = [source.quantization for source in sources]
    conv, source = conv_of(node), inputs[0]
    input_scale = np.ones(conv.groups * conv.weight.shape[1])
    if source:
        input_scale = source.scale.astype(np.float64)
    column_scale = input_scale.repeat(np.prod(conv.kernel)).reshape(conv.groups, 1, -1)
    weight = conv.weight.reshape(conv.groups, -1, column_scale.shape[2]) * column_scale
    moments = moments.scaled(1 / input_scale)
    rounder = Rounder(moments.covariance)

    limit = (
        _MAX_PAIRED_WEIGHT if constraints.saturating_pairs and not conv.depthwise else _MAX_WEIGHT
    )
    step = np.maximum(np.abs(weight).max(2).ravel() / limit, _SMALLEST_STEP)
    if source:
        step = np.maximum(step, np.abs(conv.bias) / _MAX_BIAS)
    shift, output = 0, node.quantization
    if constraints.half_precision_scales:
        unit = input_scale[0] / (256 if isinstance(sources[0].op, ops.Input) else 1)
        step = half_precision(step / unit) * unit
    if constraints.own_arithmetic:
        residual_scale = inputs[1].scale.astype(np.float64) if inputs[1:] and inputs[1] else None
        if output:
            shift = _shift(step / output.scale, rounder.noise.repeat(weight.shape[1]))
            step, scale = arithmetic.representable(step, output.scale, shift, residual_scale)
            output = replace(output, scale=scale)
        elif residual_scale is not None:
            step = residual_scale / np.floor(residual_scale / step).clip(1e-9, arithmetic.MAX_INT16)
        if not _expressible(conv, step, output, residual_scale):
            return node

    step = step.astype(np.float32)
    row_step = step.astype(np.float64).reshape(conv.groups, -1, 1)
    whole = rounder(weight / row_step, limit)
    lost = (weight - whole * row_step) @ moments.mean[..., None]
    integer = ops.IntegerWeights(
        whole.astype(np.int8).reshape(conv.weight.shape), np.zeros(len(step), np.int32), step, shift
    )
    real = (whole * row_step / column_scale).astype(np.float32).reshape(conv.weight.shape)
    rounded = replace(conv, weight=real, integer=integer)
    bias = conv.bias + lost.ravel()
    op = with_bias(rounded, bias) if source else replace(rounded, bias=bias.astype(np.float32))
    return replace(node, op=op, quantization=output)


def with_bias(conv: ops.Conv, bias: Floats) -> ops.Conv:
    """A convolution of quantized inputs, with the nearest bias that it can hold."""
    if conv.integer is None:
        return replace(conv, bias=bias.astype(np.float32))
    step = conv.integer.step.astype(np.float64)
    whole = np.rint(bias / step).clip(-2 * _MAX_BIAS, 2 * _MAX_BIAS)
    integer = replace(conv.integer, bias=whole.astype(np.int32))
    return replace(conv, bias=(whole * step).astype(np.float32), integer=integer)


def _shift(finest: Floats, noise: Floats) -> int:
    """No shift if that costs little; otherwise one that leaves the steps as fine as they can be.

    `finest` is each channel's least step, in units of its output's scale.
    """
    unshifted = np.maximum(finest, arithmetic.MIN_MULTIPLIER / 2**15)
    if 12 * np.mean(noise * (unshifted**2 - finest**2)) <= _UNSHIFTED_NOISE:
        return 0
    return int(np.clip(np.floor(-np.log2(finest.max())) - 1, 0, _MAX_SHIFT))


def _expressible(
    conv: ops.Conv, step: Floats, output: Quantization | None, residual_scale: Floats | None
) -> bool:
    if residual_scale is not None and (residual_scale < step * 0.999).any():
        return False
    if output is None:
        return True
    low, high = (output.scale * (end - output.zero_point.astype(int)) for end in (0, 255))
    return bool(low.min() >= conv.low * _MAX_WIDENING and high.max() <= conv.high * _MAX_WIDENING)
