"""From the ranges that tensors were seen in to their scales and zero points."""

import math
from collections.abc import Sequence

import numpy as np

from ldrdeploy.core.constraints import Constraints
from ldrdeploy.graph import Graph, Node, Quantization, ops
from ldrdeploy.quantize.plan import channel_sources
from ldrdeploy.quantize.statistics import Floats, Range


def bounds(node: Node) -> tuple[float, float]:
    """What a node's activation holds its values within, widened to take in zero."""
    if isinstance(node.op, ops.Conv | ops.Clip):
        return min(node.op.low, 0), node.op.high if node.op.high > 0 else math.inf
    return -math.inf, math.inf


def covering(node: Node, wanted: Range, constraints: Constraints) -> Quantization:
    """The finest quantization of a range. It stays within the node's bounds."""
    lowest, highest = bounds(node)
    low, high = np.maximum(wanted.low, lowest), wanted.high
    if constraints.zero_points == "symmetric":
        zero_point = np.full(len(low), 128 if low.any() else 0)
    else:
        zero_point = np.rint(-low / (high - low) * 255)
    below, above = np.maximum(zero_point, 1e-9), np.maximum(255 - zero_point, 1e-9)
    scale: Floats = (high - low) / 255
    if constraints.zero_points == "symmetric":
        scale = np.maximum(-low / below, high / above)
    scale = np.minimum(scale, highest / above)
    scale = np.minimum(scale, -lowest / below) if lowest else scale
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
