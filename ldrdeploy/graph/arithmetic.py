"""The integer arithmetic of a convolution, which every instruction set reproduces bit for bit.

    sum     = sum(weight * input) + residual_weight * residual + bias        int32
    narrow  = saturate16(sum >> shift)
    scaled  = (narrow * multiplier + 2**14) >> 15
    output  = saturate8(scaled) + 128                                        uint8

All zero points are folded into the bias. The bias also centres the output's range on zero, so that
`narrow` uses all of its 16 bits and most layers need no shift. The last three lines are the
requantization, and each is one instruction on x86 (packssdw, pmulhrsw, packsswb) and on ARM
(sqshrn, sqrdmulh, sqxtn).
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ldrdeploy.graph.structure import Graph, Node, Quantization

MAX_INT16 = 2**15 - 1
MIN_MULTIPLIER = 128
"""With a smaller multiplier, `narrow` would saturate before the output does."""


@dataclass(frozen=True, eq=False)
class IntegerTerms:
    """The per-channel constants of the formula, for inputs as stored (0 to 255).

    A convolution with a float output has no multiplier: its value is `sum * step`, clipped.
    """

    bias: NDArray[np.int64]
    residual_weight: NDArray[np.int16] | None
    multiplier: NDArray[np.int16] | None
    shift: int


def representable(
    finest_step: NDArray[np.floating],
    output_scale: NDArray[np.floating],
    shift: int,
    residual_scale: NDArray[np.floating] | None = None,
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Round a step and an output scale up to the nearest pair that the formula expresses exactly.

    The step is the real value of one unit of the int32 sum. With a residual input, the step must
    also divide the residual's scale a whole number of times.
    """
    unit = 2.0 ** (15 + shift)
    step = np.maximum(finest_step, output_scale.astype(np.float64) * MIN_MULTIPLIER / unit)
    if residual_scale is None:
        multiplier = np.minimum(np.ceil(step / output_scale * unit - 1e-6), MAX_INT16)
        step = np.maximum(step, multiplier * output_scale / unit)
    else:
        whole = np.minimum(np.floor(residual_scale / step), MAX_INT16)
        step = np.where(whole > 0, residual_scale / np.maximum(whole, 1), step)
        multiplier = np.minimum(np.floor(step / output_scale * unit + 1e-6), MAX_INT16)
    return step.astype(np.float32), (step * unit / multiplier).astype(np.float32)


def integer_terms(graph: Graph, node: Node) -> IntegerTerms:
    """Work out the constants of a convolution that has integer weights."""
    conv = node.conv
    assert conv.integer is not None
    integer, step = conv.integer, conv.integer.step.astype(np.float64)
    source, *residuals = (stored_as(graph[name]) for name in node.inputs)

    bias = integer.bias - zero_point_sums(integer.weight, source)

    residual_weight = None
    for residual in residuals:
        residual_weight = np.rint(residual.scale / step).clip(0, MAX_INT16).astype(np.int16)
        bias -= residual_weight.astype(np.int64) * residual.zero_point
    if node.quantization is None:
        return IntegerTerms(bias, residual_weight, None, 0)

    unit = 2.0 ** (15 + integer.shift)
    multiplier = np.rint(step / node.quantization.scale * unit).clip(1, MAX_INT16)
    centre = np.rint((node.quantization.zero_point - 128.0) * unit / multiplier).astype(np.int64)
    bias += centre + (1 << integer.shift) // 2
    return IntegerTerms(bias, residual_weight, multiplier.astype(np.int16), integer.shift)


def zero_point_sums(weight: NDArray[np.int8], form: Quantization) -> NDArray[np.int64]:
    """Each filter's sum of products for an input that equals the zero point everywhere."""
    zero_points = form.zero_point.reshape(-1, 1, weight.shape[1])
    taps = weight.sum(axis=(2, 3), dtype=np.int64).reshape(len(zero_points), -1, weight.shape[1])
    return (taps * zero_points).sum(axis=2).ravel()


def requantize(sums: NDArray[np.int64], terms: IntegerTerms) -> NDArray[np.uint8]:
    """Convert (channels, height, width) sums, which include the bias and residual, to uint8."""
    assert terms.multiplier is not None
    narrow = (sums >> terms.shift).clip(-MAX_INT16 - 1, MAX_INT16)
    scaled = (narrow * terms.multiplier[:, None, None] + 2**14) >> 15
    return (scaled.clip(-128, 127) + 128).astype(np.uint8)


def may_saturate(terms: IntegerTerms, bias: NDArray[np.int64]) -> bool:
    """Whether the products' sum may saturate at 16 bits before an int16 `bias` is added.

    That changes no byte if the output has already saturated at both ends of the 16 bits.
    """
    if terms.shift or np.abs(bias).max() > MAX_INT16:
        return False
    ends = bias[:, None, None] + np.array([-MAX_INT16 - 1, MAX_INT16])
    return bool((requantize(ends, terms) == (0, 255)).all())


def stored_as(node: Node) -> Quantization:
    """The quantization of a tensor that an integer convolution reads."""
    assert node.quantization is not None, f"{node.name} feeds an integer convolution as float"
    return node.quantization
