"""The steps that a target can express for one layer's integer weights."""

from dataclasses import dataclass

import numpy as np

from ldrdeploy.core.constraints import Constraints
from ldrdeploy.graph import Node, arithmetic, ops
from ldrdeploy.quantize.forms import half_precision
from ldrdeploy.quantize.statistics import Floats

_COARSEST = 1.25
"""The last candidate's step, relative to the first's."""
_MAX_SHIFT = 6
_FRACTION_BITS = 4
"""What a shift must leave below the output's last bit, or it would round noticeably itself."""
_UNSHIFTED_NOISE = 0.05
"""Doing without a shift may add this much variance, relative to the rounding of the output."""
_MAX_WIDENING = 1.01
"""How far past the bounds of its activation an output's range may end up."""


@dataclass(frozen=True)
class Steps:
    node: Node
    sources: list[Node]
    """The nodes that `node` reads, already quantized."""
    constraints: Constraints
    shift: int

    def candidates(self, finest: Floats, count: int) -> tuple[Floats, Floats]:
        """(count, outputs) steps from `finest` up, and the output's scale that goes with each."""
        step, _ = self._next(finest)
        steps, scales = self._next(step * np.linspace(1, _COARSEST, count)[:, None])
        usable = self.usable(steps, scales)
        return np.where(usable, steps, steps[0]), np.where(usable, scales, scales[0])

    def usable(self, step: Floats, scale: Floats) -> np.ndarray:
        """Whether the integer arithmetic keeps the residual and the activation's bounds."""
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
        form = self.sources[1].quantization if self.sources[1:] else None
        return form.scale.astype(np.float64) if form else None


def choose_shift(finest: Floats, noise: Floats) -> int:
    """None if that costs little, which saves an instruction; otherwise all there is room for.

    `finest` is each channel's least step, in units of its output's scale, and `noise` the variance
    that rounding its weights adds, in steps squared.
    """
    unshifted = np.maximum(finest, arithmetic.MIN_MULTIPLIER / 2**15)
    if 12 * np.mean(noise * (unshifted**2 - finest**2)) <= _UNSHIFTED_NOISE:
        return 0
    return int(np.clip(np.floor(-np.log2(finest.max())) - _FRACTION_BITS, 0, _MAX_SHIFT))
