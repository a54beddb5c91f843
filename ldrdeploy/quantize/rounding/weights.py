"""Gives a convolution integer weights, an integer bias and scales that its target can express.

A step is the real value of one unit of an integer. The weights have one for each output channel.
"""

import logging
from dataclasses import dataclass, replace

import numpy as np

from ldrdeploy.core.constraints import Constraints
from ldrdeploy.graph import Node, arithmetic, ops
from ldrdeploy.quantize.analysis.probe import Floats
from ldrdeploy.quantize.analysis.statistics import Moments
from ldrdeploy.quantize.rounding.activations import half_precision
from ldrdeploy.quantize.rounding.bounds import choose_bounds
from ldrdeploy.quantize.rounding.gptq import MAX_PAIR, Rounder, WeightLimits

_log = logging.getLogger(__name__)

_MAX_BIAS = 2**28
"""The largest integer bias. It leaves room in 32 bits for corrections, products and zero points."""
_SMALLEST_STEP = 1e-30
_SEARCHED_WEIGHTS = 400
"""Divided by the number of weights in a row, this gives the number of steps to try. The fewer
weights a row has, the more it can gain from a step that happens to fit them."""
_COARSEST = 1.25
"""The last candidate's step, relative to the first's."""
_MAX_SHIFT = 6
_FRACTION_BITS = 4
"""The bits that a shift must leave below the output's last bit, so that it adds little error."""
_UNSHIFTED_NOISE = 0.05
"""Doing without a shift may add this much variance, relative to the rounding of the output."""
_MAX_WIDENING = 1.01
"""How far past the bounds of its activation an output's range may end up."""


def integer_layer(
    node: Node,
    sources: list[Node],
    moments: Moments,
    constraints: Constraints,
    allowance: float = 0.0,
) -> Node:
    """`node` with integer weights, and with its output's scales made exact for them.

    A layer that the integers cannot express comes back as it is, and so computes in float.
    `allowance` is what `choose_bounds` may spend on this layer.
    """
    conv, quantization, output = node.conv, sources[0].quantization, node.quantization
    input_scale = (
        quantization.scale.astype(np.float64)
        if quantization
        else np.ones(sources[0].shape.channels)
    )
    column_scale = input_scale.repeat(np.prod(conv.kernel)).reshape(conv.groups, 1, -1)
    weight = conv.weight.reshape(conv.groups, -1, column_scale.shape[2]) * column_scale
    unscaled, moments = moments, moments.scaled(1 / input_scale)
    limits = _limits(conv, constraints)
    finest = np.maximum(limits.finest_step(weight).ravel(), _SMALLEST_STEP)
    finest = np.maximum(finest, np.abs(conv.bias) / _MAX_BIAS) if quantization else finest
    rounder = Rounder(moments.covariance, limits)

    def shift_for(step: Floats) -> int:
        if not (constraints.own_arithmetic and output):
            return 0
        return _choose_shift(step / output.scale, rounder.noise.repeat(weight.shape[1]))

    if allowance:
        # Requantization can set a coarser step than the weights do, and then bounds cost less.
        usual = _StepGrid(node, sources, constraints, shift_for(finest)).candidates(finest, 1)[0][0]
        bounds, finest = choose_bounds(node, sources[0], weight, finest, usual, allowance)
        rounder = Rounder(moments.covariance, replace(limits, bounds=bounds))
    shift = shift_for(finest)
    grid = _StepGrid(node, sources, constraints, shift)
    steps, scales = grid.candidates(finest, max(1, _SEARCHED_WEIGHTS // weight.shape[2]))
    if not grid.usable(steps, scales).all():
        if allowance:  # Finer steps may still be expressed.
            return integer_layer(node, sources, unscaled, constraints)
        _log.debug("%s stays in float, as its requantization cannot be expressed.", node.name)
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
    """The limits that keep x86 processors without VNNI from saturating. They add the products of
    neighbouring input channels in pairs. Where channels may be regrouped, any two must fit."""
    if not constraints.saturating_pairs or conv.depthwise:
        return WeightLimits()
    channels = conv.weight.shape[1]
    if channels % 4 or conv.groups > 1:
        return WeightLimits(MAX_PAIR // 2)
    columns = np.arange(conv.weight[0].size).reshape(channels, -1)
    return WeightLimits(partners=columns[np.arange(channels) ^ 1].ravel())


def add_to_bias(node: Node, source: Node, change: Floats) -> Node:
    """Add `change` to the bias of `node`, which reads `source`. An integer bias is rounded."""
    conv = node.conv
    bias, integer = conv.bias + change, conv.integer
    if integer and source.quantization:
        whole = np.rint(bias / integer.step).clip(-4 * _MAX_BIAS, 4 * _MAX_BIAS)
        bias, integer = whole * integer.step, replace(integer, bias=whole.astype(np.int32))
    return replace(node, op=replace(conv, bias=bias.astype(np.float32), integer=integer))


@dataclass(frozen=True)
class _StepGrid:
    node: Node
    sources: list[Node]
    """The nodes that `node` reads, already quantized."""
    constraints: Constraints
    shift: int

    def candidates(self, finest: Floats, count: int) -> tuple[Floats, Floats]:
        """`count` steps for each output channel, from `finest` up, and the output scale of each."""
        step, _ = self._next(finest)
        steps, scales = self._next(step * np.linspace(1, _COARSEST, count)[:, None])
        usable = self.usable(steps, scales)
        return np.where(usable, steps, steps[0]), np.where(usable, scales, scales[0])

    def usable(self, step: Floats, scale: Floats) -> np.ndarray:
        """Whether the kernels can add the residual and respect the activation's bounds this way."""
        usable = np.ones(step.shape, bool)
        if not self.constraints.own_arithmetic:
            return usable
        if (residual := self._residual_scale) is not None:
            usable &= step <= residual * (1 + 1e-6)
        if output := self.node.quantization:
            conv, zero = self.node.conv, output.zero_point.astype(int)
            usable &= -zero * scale >= conv.low * _MAX_WIDENING
            usable &= (255 - zero) * scale <= conv.high * _MAX_WIDENING
        return usable

    def _next(self, step: Floats) -> tuple[Floats, Floats]:
        output, source, residual = self.node.quantization, self.sources[0], self._residual_scale
        scale: Floats = output.scale if output else np.ones(1)
        if self.constraints.half_precision_scales:
            unit = float(source.quantization.scale[0]) if source.quantization else 1.0
            unit /= 256 if isinstance(source.op, ops.Input) else 1
            step = half_precision(step / unit) * unit
        if self.constraints.own_arithmetic and output:
            step, scale = arithmetic.representable(step, scale, self.shift, residual)
        elif self.constraints.own_arithmetic and residual is not None:
            whole = np.floor(residual / step * (1 + 1e-6)).clip(max=arithmetic.MAX_INT16)
            step = np.where(whole > 0, residual / np.maximum(whole, 1), step)
        return step.astype(np.float32).astype(np.float64), np.broadcast_to(scale, step.shape)

    @property
    def _residual_scale(self) -> Floats | None:
        quantization = self.sources[1].quantization if self.sources[1:] else None
        return quantization.scale.astype(np.float64) if quantization else None


def _choose_shift(finest: Floats, noise: Floats) -> int:
    """The right shift before requantizing. It is 0, which saves an instruction, if that adds
    under 5% noise, and otherwise the largest shift that fits.

    `finest` is each channel's smallest step, in units of its output's scale. `noise` is the
    variance that rounding its weights adds, in steps squared.
    """
    unshifted = np.maximum(finest, arithmetic.MIN_MULTIPLIER / 2**15)
    if 12 * np.mean(noise * (unshifted**2 - finest**2)) <= _UNSHIFTED_NOISE:
        return 0
    return int(np.clip(np.floor(-np.log2(finest.max())) - _FRACTION_BITS, 0, _MAX_SHIFT))
