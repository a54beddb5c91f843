"""Builds and recognises operations on channels: dense layers, selections and concatenations."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ldrdeploy.graph import Node, ops
from ldrdeploy.importer.draft import DraftGraph
from ldrdeploy.importer.limits import check_tensor

Indices = NDArray[np.integer]


def dense(draft: DraftGraph, source: Node, matrix: ArrayLike, bias: ArrayLike = 0) -> Node:
    """A 1x1 convolution that applies `matrix` (outputs, inputs) at every position."""
    weight = np.ascontiguousarray(matrix, np.float32)[:, :, None, None]
    conv = ops.Conv(weight, np.full(len(weight), bias, np.float32))
    return draft.add(conv, [source], (len(weight), *source.shape[1:]))


def select(draft: DraftGraph, source: Node, channels: ArrayLike) -> Node:
    """Select channels with a Slice if they are evenly spaced, or else with a 0/1 dense layer."""
    indices = np.asarray(channels)
    if np.array_equal(indices, np.arange(source.shape.channels)):
        return source
    if step := even_step(indices):
        cut = ops.Slice((int(indices[0]), 0, 0), (step, 1, 1))
        return draft.add(cut, [source], (len(indices), *source.shape[1:]))
    check_tensor((len(indices), source.shape.channels))
    return dense(draft, source, indices[:, None] == np.arange(source.shape.channels))


def selected(draft: DraftGraph, node: Node) -> Indices | None:
    """The channels that `node` picks from its input, if that is all it does."""
    match op := node.op:
        case ops.Slice() if draft.sources(node)[0].shape[1:] == node.shape[1:]:
            return op.starts[0] + op.steps[0] * np.arange(node.shape.channels)
        case ops.Conv() if is_pointwise(op) and is_linear(node) and not op.bias.any():
            matrix = op.weight[:, :, 0, 0]
            if np.count_nonzero(matrix) == len(matrix) and (matrix.max(axis=1) == 1).all():
                return matrix.argmax(axis=1)
    return None


def join(draft: DraftGraph, parts: list[Node]) -> Node:
    """The channels of `parts`, one after another."""
    channels = sum(part.shape.channels for part in parts)
    if len(parts) == 1:
        return parts[0]
    return draft.add(ops.Concat(0), parts, (channels, *parts[0].shape[1:]))


def is_pointwise(conv: ops.Conv) -> bool:
    return (conv.kernel, conv.strides, conv.groups) == ((1, 1), (1, 1), 1) and not any(conv.pads)


def is_linear(node: Node) -> bool:
    """Whether this is a convolution with neither a residual nor clipping."""
    conv = node.op
    unclipped = isinstance(conv, ops.Conv) and (conv.low, conv.high) == (-np.inf, np.inf)
    return unclipped and len(node.inputs) == 1


def even_step(indices: Indices) -> int | None:
    """The positive step between neighbours, if it is always the same."""
    step = int(indices[1] - indices[0]) if len(indices) > 1 else 1
    return step if step > 0 and (np.diff(indices) == step).all() else None
