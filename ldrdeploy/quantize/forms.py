"""From the ranges that tensors were seen in to their scales and zero points."""

import math
from collections.abc import Sequence

import numpy as np

from ldrdeploy.graph import Graph, Node, Quantization, ops
from ldrdeploy.quantize.constraints import Constraints
from ldrdeploy.quantize.plan import channel_sources
from ldrdeploy.quantize.statistics import Floats, Range

_HEADROOM = 1.1
_NARROWEST = 1 / 16
"""Of the tensor's typical range. A channel that was quiet may not be on other frames."""
_SMALLEST_RANGE = 1e-12


def widened(node: Node, seen: Range) -> Range:
    """The range to cover, which leaves room for frames that calibration did not see."""
    bounds = (node.op.low, node.op.high) if isinstance(node.op, ops.Conv | ops.Clip) else None
    lowest, highest = bounds or (-math.inf, math.inf)
    span = seen.high - seen.low
    narrowest = max(np.quantile(span, 0.75) * _NARROWEST, _SMALLEST_RANGE)
    missing = np.maximum(narrowest - span, 0)
    below = 0.5 if seen.low.any() else 0.0
    low = seen.low * _HEADROOM - missing * below
    high = seen.high * _HEADROOM + missing * (1 - below)
    return Range(np.maximum(low, min(lowest, 0)), np.minimum(high, max(highest, _SMALLEST_RANGE)))


def covering(node: Node, wanted: Range, constraints: Constraints) -> Quantization:
    """The finest quantization of a range. It stays within the bounds of a convolution."""
    low, high = wanted.low, wanted.high
    if constraints.activations == "per_tensor":
        low, high = np.full_like(low, low.min()), np.full_like(high, high.max())
    if constraints.zero_points == "symmetric":
        zero_point = np.full(len(low), 128 if low.any() else 0)
    else:
        zero_point = np.rint(-low / (high - low) * 255)
    below, above = np.maximum(zero_point, 1e-9), np.maximum(255 - zero_point, 1e-9)
    scale = (high - low) / 255
    if constraints.zero_points == "symmetric":
        scale = np.maximum(-low / below, high / above)
    if isinstance(node.op, ops.Conv) and node.op.low <= 0 < node.op.high:
        scale = np.minimum(scale, node.op.high / above)
        scale = np.minimum(scale, -node.op.low / below) if node.op.low else scale
    if constraints.half_precision_scales:
        scale = half_precision(scale * (1 - 2**-10))
    return Quantization(scale.astype(np.float32), zero_point.astype(np.uint8))


def inherited(
    graph: Graph, node: Node, inputs: Sequence[Quantization | None], constraints: Constraints
) -> Quantization | None:
    """The quantization with which a node that only moves values can move bytes, if there is one."""
    forms = [form for form in inputs if form]
    if len(forms) < len(inputs):
        return None
    channels, sources = channel_sources(graph, node).T
    entries = np.concatenate([np.column_stack([f.scale, f.zero_point]) for f in forms])[sources]
    moved = np.empty((node.shape.channels, 2), np.float32)
    moved[channels] = entries
    agreed = moved[:1] if constraints.activations == "per_tensor" else moved[channels]
    if (agreed != entries).any():
        return None
    return Quantization(moved[:, 0].copy(), moved[:, 1].astype(np.uint8))


def half_precision(scale: Floats) -> Floats:
    """The next normal float16 at or above each scale."""
    limits = np.finfo(np.float16)
    scale = scale.clip(float(limits.smallest_normal), float(limits.max))
    half = scale.astype(np.float16)
    return np.where(half < scale, np.nextafter(half, limits.max), half).astype(np.float64)
