"""One convolution's integer weights and bias."""

from dataclasses import replace

import numpy as np

from ldrdeploy.core.constraints import Constraints
from ldrdeploy.graph import Node, ops
from ldrdeploy.quantize.rounding import MAX_PAIR, Rounder, WeightLimits
from ldrdeploy.quantize.statistics import Floats, Moments
from ldrdeploy.quantize.steps import Steps, choose_shift

_MAX_BIAS = 2**28
"""This leaves room in 32 bits for corrections, the products and the zero points."""
_SMALLEST_STEP = 1e-30
_SEARCHED_WEIGHTS = 400
"""Steps tried, times the weights of a row: the fewer it has, the more a lucky step can gain."""


def integer_layer(
    node: Node, sources: list[Node], moments: Moments, constraints: Constraints
) -> Node:
    """`node` with integer weights, and with its output's scales made exact for them.

    A layer that the integers cannot express comes back as it is, and so computes in float.
    """
    conv, form, output = node.conv, sources[0].quantization, node.quantization
    input_scale = form.scale.astype(np.float64) if form else np.ones(sources[0].shape.channels)
    column_scale = input_scale.repeat(np.prod(conv.kernel)).reshape(conv.groups, 1, -1)
    weight = conv.weight.reshape(conv.groups, -1, column_scale.shape[2]) * column_scale
    moments = moments.scaled(1 / input_scale)
    limits = _limits(conv, constraints)
    rounder = Rounder(moments.covariance, limits)

    finest = np.maximum(limits.finest_step(weight).ravel(), _SMALLEST_STEP)
    finest = np.maximum(finest, np.abs(conv.bias) / _MAX_BIAS) if form else finest
    shift = 0
    if constraints.own_arithmetic and output:
        shift = choose_shift(finest / output.scale, rounder.noise.repeat(weight.shape[1]))
    grid = Steps(node, sources, constraints, shift)
    steps, scales = grid.candidates(finest, max(1, _SEARCHED_WEIGHTS // weight.shape[2]))
    if not grid.usable(steps, scales).all():
        return node

    whole, best = rounder.best_of(weight, steps.reshape(len(steps), conv.groups, -1))
    step, scale = (np.take_along_axis(rows, best.reshape(1, -1), 0)[0] for rows in (steps, scales))
    rounded = whole * step.reshape(conv.groups, -1, 1)
    integer = ops.IntegerWeights(
        whole.astype(np.int8).reshape(conv.weight.shape),
        np.zeros(len(step), np.int32),
        step.astype(np.float32),
        shift,
    )
    real = (rounded / column_scale).astype(np.float32).reshape(conv.weight.shape)
    node = replace(
        node,
        op=replace(conv, weight=real, integer=integer),
        quantization=output and replace(output, scale=scale.astype(np.float32)),
    )
    return add_to_bias(node, sources[0], np.vecdot(weight - rounded, moments.mean).ravel())


def _limits(conv: ops.Conv, constraints: Constraints) -> WeightLimits:
    """Pairs are neighbouring input channels. Where those may be regrouped, any two must fit."""
    if not constraints.saturating_pairs or conv.depthwise:
        return WeightLimits()
    channels = conv.weight.shape[1]
    if channels % 4 or conv.groups > 1:
        return WeightLimits(MAX_PAIR // 2)
    columns = np.arange(conv.weight[0].size).reshape(channels, -1)
    return WeightLimits(partners=columns[np.arange(channels) ^ 1].ravel())


def add_to_bias(node: Node, source: Node, change: Floats) -> Node:
    """A convolution that reads `source`, with the nearest bias that it can hold to the new one."""
    conv = node.conv
    bias, integer = conv.bias + change, conv.integer
    if integer and source.quantization:
        whole = np.rint(bias / integer.step).clip(-4 * _MAX_BIAS, 4 * _MAX_BIAS)
        bias, integer = whole * integer.step, replace(integer, bias=whole.astype(np.int32))
    return replace(node, op=replace(conv, bias=bias.astype(np.float32), integer=integer))
