"""Turns a tensor's calibrated range into its scales and zero points."""

from collections.abc import Sequence

import numpy as np

from ldrdeploy.core.constraints import Constraints
from ldrdeploy.graph import Graph, Node, Quantization, ops
from ldrdeploy.quantize.analysis.int8_parts import channel_sources
from ldrdeploy.quantize.analysis.probe import Floats
from ldrdeploy.quantize.analysis.ranges import bounds
from ldrdeploy.quantize.analysis.statistics import Range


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
    """The quantization, if any, that lets a node such as a concatenation copy bytes unchanged."""
    quantizations = [quantization for quantization in inputs if quantization]
    if len(quantizations) < len(inputs):
        return None
    channels, sources = channel_sources(graph, node).T
    entries = np.concatenate([np.column_stack([f.scale, f.zero_point]) for f in quantizations])[
        sources
    ]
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


def pixel_quantization(image: Node) -> Quantization:
    """The quantization of the image, which uses its bytes as they are."""
    assert isinstance(image.op, ops.Input)
    return Quantization(np.ones(3, np.float32), np.array(image.op.mean, np.uint8))
