"""How much each value inside a float graph moves its outputs: backpropagation in numpy."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ldrdeploy.graph import Graph, Node, Shape, ops, reference, sampling
from ldrdeploy.quantize.analysis.probe import Tensor

_PIXELS_PER_LOGIT = 0.25
"""A logit's error counts as this many pixels: few, since scores matter only near a tie."""
_NUDGE = 1e-4


def random_direction(graph: Graph, random: np.random.Generator) -> dict[str, Tensor]:
    """Random signs for the outputs. The variance of the outputs' errors, summed with these
    signs, is the sum of their squares, so one backward pass serves for all the outputs.

    Corners are counted in pixels of the input.
    """
    _, height, width = graph.input.shape
    units = {"corners": np.tile([width, height], 4).reshape(8, 1, 1), "scores": _PIXELS_PER_LOGIT}
    return {
        name: (random.choice([-1, 1], graph[name].shape) * units.get(public, 1)).astype(np.float32)
        for public, name in graph.outputs.items()
    }


def backpropagate(
    graph: Graph, values: Mapping[str, Tensor], direction: Mapping[str, Tensor]
) -> Iterator[tuple[Node, Tensor]]:
    """Each node, last first, with the gradient of the weighted outputs with respect to it."""
    pending = dict(direction)
    for node in reversed(graph.nodes[1:]):
        if (gradient := pending.pop(node.name, None)) is None:
            continue
        yield node, gradient
        if node.inputs in ((), (graph.input.name,)):
            continue
        inputs = [values[name] for name in node.inputs]
        parts = _pull_back(node.op, inputs, values[node.name], gradient)
        for name, part in zip(node.inputs, parts, strict=True):
            part = part.astype(np.float32, copy=False)
            pending[name] = pending[name] + part if name in pending else part


def unclipped(op: ops.Op, output: Tensor, gradient: Tensor) -> Tensor:
    """The gradient where the operator's bounds let it through, and zero elsewhere."""
    if not isinstance(op, ops.Conv | ops.Clip) or (op.low, op.high) == (-math.inf, math.inf):
        return gradient
    return gradient * ((output > op.low) & (output < op.high))


def _pull_back(
    op: ops.Op, inputs: Sequence[Tensor], output: Tensor, gradient: Tensor
) -> list[Tensor]:
    source = inputs[0]
    match op:
        case ops.Conv():
            gradient = unclipped(op, output, gradient)
            return [_conv(op, source, gradient), gradient][: len(inputs)]
        case ops.MatMul():
            return _product(op, inputs, gradient)
        case ops.Clip():
            return [unclipped(op, output, gradient)]
        case ops.Pool():
            return [_pool(op, source, output, gradient)]
        case ops.Reduce(kind="max" | "min"):
            return [gradient * (source == output)]
        case ops.Reduce():
            share = output.size / source.size if op.kind == "mean" else 1
            return [np.broadcast_to(gradient * share, source.shape)]
        case ops.Resize():
            rows, columns = (_resampling(op, source.shape[i], output.shape[i]) for i in (1, 2))
            return [rows.T @ gradient @ columns]
        case ops.Softmax():
            return [output * (gradient - (gradient * output).sum(op.axis, keepdims=True))]
        case ops.Unary() | ops.Binary():
            return [_elementwise(op, inputs, index, gradient) for index in range(len(inputs))]
    return _rearranged(op, inputs, gradient)


def _conv(conv: ops.Conv, source: Tensor, gradient: Tensor) -> Tensor:
    weight = conv.weight.reshape(conv.groups, -1, conv.weight.shape[1], math.prod(conv.kernel))
    grouped = gradient.reshape(*weight.shape[:2], -1)
    product = np.multiply if weight.shape[1] == 1 else np.matmul
    taps = (
        product(np.ascontiguousarray(tap.mT), grouped).reshape(-1, *gradient.shape[1:])
        for tap in np.moveaxis(weight, 3, 0)
    )
    if (conv.kernel, conv.strides) == ((1, 1), (1, 1)) and not any(conv.pads):
        return next(taps)
    padded, inner = _padded_zeros(source, conv.pads)
    shape = Shape(*gradient.shape)
    for window in reference.windows(padded, conv.kernel, conv.strides, conv.dilations, shape):
        window += next(taps)
    return inner


def _product(product: ops.MatMul, inputs: Sequence[Tensor], gradient: Tensor) -> list[Tensor]:
    left, right = reference.factors(product, inputs)
    parts = reference.factors(product, [gradient @ right.mT, left.mT @ gradient])
    return [
        part.sum(0, keepdims=True) if len(tensor) == 1 else part
        for part, tensor in zip(parts, inputs, strict=True)
    ]


def _pool(pool: ops.Pool, source: Tensor, output: Tensor, gradient: Tensor) -> Tensor:
    def windows(padded: Tensor) -> list[Tensor]:
        return list(
            reference.windows(padded, pool.kernel, pool.strides, (1, 1), Shape(*output.shape))
        )

    padded, inner = _padded_zeros(source, pool.pads)
    seen, seen_inner = _padded_zeros(source, pool.pads)
    seen.fill(np.nan)
    seen_inner[:] = source
    used = [w == output if pool.kind == "max" else ~np.isnan(w) for w in windows(seen)]
    share = gradient / np.sum(used, axis=0, dtype=np.float32)
    for window, mask in zip(windows(padded), used, strict=True):
        window += share * mask
    return inner


def _padded_zeros(like: Tensor, pads: ops.Pads) -> tuple[Tensor, Tensor]:
    """An array with room for the padding, and the view of it that leaves the padding out."""
    (channels, height, width), (top, left, bottom, right) = like.shape, pads
    padded = np.zeros((channels, top + height + bottom, left + width + right), like.dtype)
    return padded, padded[:, top : top + height, left : left + width]


def _resampling(resize: ops.Resize, length: int, new_length: int) -> Tensor:
    first, second, fraction = sampling.taps(resize, length, new_length)
    identity = np.eye(length, dtype=np.float32)
    return identity[first] + (identity[second] - identity[first]) * fraction[:, None]


def _elementwise(op: ops.Op, inputs: Sequence[Tensor], index: int, gradient: Tensor) -> Tensor:
    """The gradient by finite differences, summed over the input's broadcast axes."""
    values = [tensor.astype(np.float64) for tensor in inputs]
    shape = Shape(*gradient.shape)
    before = reference.compute(op, values, shape)
    nudge = _NUDGE * (np.abs(values[index]) + _NUDGE)
    values[index] = values[index] + nudge
    slope = np.nan_to_num((reference.compute(op, values, shape) - before) / nudge)
    broadcast = tuple(axis for axis, length in enumerate(inputs[index].shape) if length == 1)
    return (gradient * slope).sum(broadcast, keepdims=True)


def _rearranged(op: ops.Op, inputs: Sequence[Tensor], gradient: Tensor) -> list[Tensor]:
    """Run the operator on its inputs' positions, to see where each output came from."""
    ends = np.cumsum([1, *(tensor.size for tensor in inputs)])
    positions = [
        np.arange(start, start + tensor.size).reshape(tensor.shape)
        for start, tensor in zip(ends, inputs, strict=False)
    ]
    op = ops.Pad(op.pads, op.mode) if isinstance(op, ops.Pad) else op
    origins = reference.compute(op, positions, Shape(*gradient.shape))
    sums = np.bincount(origins.ravel(), gradient.ravel(), ends[-1])
    return [sums[position].astype(np.float32) for position in positions]
