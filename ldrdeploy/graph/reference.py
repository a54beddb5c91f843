"""What a graph computes, in plain numpy. Every backend is tested against this."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ldrdeploy.graph import arithmetic, ops, sampling
from ldrdeploy.graph.structure import Graph, Node, Quantization, Shape

Array = NDArray[Any]


def run(graph: Graph, rgb: NDArray[np.uint8]) -> dict[str, Array]:
    """Every node's (channels, height, width) tensor for one frame, as stored: uint8 or float32."""
    tensors = {graph.input.name: read_image(graph.input, rgb)}
    for node in graph.nodes[1:]:
        tensors[node.name] = evaluate(graph, node, [tensors[name] for name in node.inputs])
    return tensors


def outputs(graph: Graph, rgb: NDArray[np.uint8]) -> dict[str, NDArray[np.float32]]:
    """One frame's `corners` (8,) and `scores` (n,), or its `mask` (height, width)."""
    return public_outputs(graph, run(graph, rgb))


def public_outputs(graph: Graph, tensors: Mapping[str, Array]) -> dict[str, NDArray[np.float32]]:
    """Pick the graph's outputs from `tensors`, and give them the shapes that users see."""
    return {
        public: tensors[name].reshape(public_shape(graph, public))
        for public, name in graph.outputs.items()
    }


def public_shape(graph: Graph, public: str) -> tuple[int, ...]:
    """The shape in which users see one frame's output."""
    shape = graph[graph.outputs[public]].shape
    return shape[1:] if public == "mask" else (math.prod(shape),)


def read_image(node: Node, rgb: NDArray[np.uint8]) -> Array:
    """The input node's tensor for one (height, width, 3) frame."""
    assert isinstance(node.op, ops.Input)
    planes = rgb.transpose(2, 0, 1)
    if node.quantization:
        return planes
    return planes.astype(np.float32) - np.array(node.op.mean, np.float32)[:, None, None]


def evaluate(graph: Graph, node: Node, stored: Sequence[Array]) -> Array:
    """Compute one node. Its inputs and its result are as stored: uint8 or float32."""
    forms = [graph[name].quantization for name in node.inputs]
    if isinstance(node.op, ops.Conv) and node.op.integer and forms[0]:
        return _integer_conv(graph, node, node.op, stored)
    real = [dequantize(tensor, form) for tensor, form in zip(stored, forms, strict=True)]
    with np.errstate(all="ignore"):
        return quantize(compute(node.op, real, node.shape), node.quantization)


def dequantize(stored: Array, form: Quantization | None) -> NDArray[np.float32]:
    if form is None:
        return stored
    return (stored.astype(np.float32) - form.zero_point[:, None, None]) * form.scale[:, None, None]


def quantize(real: Array, form: Quantization | None) -> Array:
    real = real.astype(np.float32, copy=False)
    if form is None:
        return real
    steps = np.rint(real * (np.float32(1) / form.scale)[:, None, None])
    return (steps + form.zero_point[:, None, None]).clip(0, 255).astype(np.uint8)


def compute(op: ops.Op, inputs: Sequence[Array], shape: Shape) -> Array:
    """Compute an operator in floating point, from dequantized inputs."""
    match op:
        case ops.Constant():
            return op.value.reshape(shape)
        case ops.Conv():
            sums = convolve(_pad(inputs[0], op.pads), op.weight, op, shape)
            return sum(inputs[1:], sums + op.bias[:, None, None]).clip(op.low, op.high)
        case ops.MatMul():
            return np.matmul(*factors(op, inputs))
        case ops.Pool():
            return _pool(op, inputs[0], shape)
        case ops.Reduce():
            return getattr(np, op.kind)(inputs[0], axis=op.axes, keepdims=True)
        case ops.Resize():
            return resample(op, resample(op, inputs[0], 2, shape.width), 1, shape.height)
        case ops.DepthToSpace():
            blocks = inputs[0].reshape(op.block, op.block, shape.channels, *inputs[0].shape[1:])
            return blocks.transpose(2, 3, 0, 4, 1).reshape(shape)
        case ops.Unary():
            return _UNARY[op.kind](inputs[0])
        case ops.Binary():
            return _BINARY[op.kind](*inputs)
        case ops.Clip():
            return inputs[0].clip(op.low, op.high)
        case ops.Softmax():
            powers = np.exp(inputs[0] - inputs[0].max(op.axis, keepdims=True))
            return powers / powers.sum(op.axis, keepdims=True)
        case ops.Concat():
            return np.concatenate(inputs, op.axis)
        case ops.Slice():
            ranges = zip(op.starts, op.steps, shape, strict=True)
            return inputs[0][np.ix_(*(start + step * np.arange(n) for start, step, n in ranges))]
        case ops.Pad(mode="constant"):
            return _pad(inputs[0], op.pads, constant_values=op.value)
        case ops.Pad():
            return _pad(inputs[0], op.pads, mode=op.mode)
        case ops.Transpose():
            return inputs[0].transpose(op.order)
        case ops.Reshape():
            return inputs[0].reshape(shape)
    raise ValueError(f"{op} is not computed from other tensors")


def convolve(padded: Array, weight: Array, conv: ops.Conv, shape: Shape) -> Array:
    """A convolution without bias or clipping, accumulated one kernel position at a time."""
    grouped = weight.reshape(conv.groups, -1, weight.shape[1], math.prod(conv.kernel))
    product = np.multiply if weight.shape[1] == 1 else np.matmul
    taps = windows(padded, conv.kernel, conv.strides, conv.dilations, shape)
    sums = np.zeros((*grouped.shape[:2], shape.height * shape.width), padded.dtype)
    for tap, window in enumerate(taps):
        columns = window.reshape(conv.groups, weight.shape[1], -1)
        sums += product(np.ascontiguousarray(grouped[..., tap]), columns)
    return sums.reshape(shape)


def factors(product: ops.MatMul, tensors: Sequence[Array]) -> list[Array]:
    """The two inputs of a matrix product, with its `transposed` flags applied."""
    return [x.mT if flip else x for x, flip in zip(tensors, product.transposed, strict=True)]


def resample(resize: ops.Resize, tensor: Array, axis: int, length: int) -> Array:
    """Resize one axis of a three-axis tensor."""
    first, second, fraction = sampling.taps(resize, tensor.shape[axis], length)
    before, after = tensor.take(first, axis), tensor.take(second, axis)
    return before + (after - before) * fraction.reshape(-1, *[1] * (2 - axis))


def _integer_conv(graph: Graph, node: Node, conv: ops.Conv, stored: Sequence[Array]) -> Array:
    assert conv.integer is not None
    terms = arithmetic.integer_terms(graph, node)
    zero_point = arithmetic.stored_as(graph[node.inputs[0]]).zero_point[:, None, None]
    # Whole numbers of this size are exact in float64, which BLAS multiplies far faster than int64.
    padded = _pad(stored[0].astype(np.float64) - zero_point, conv.pads) + zero_point
    sums = convolve(padded, conv.integer.weight.astype(np.float64), conv, node.shape)
    sums = sums.astype(np.int64) + terms.bias[:, None, None]
    if terms.residual_weight is not None:
        sums += terms.residual_weight.astype(np.int64)[:, None, None] * stored[1]
    if node.quantization:
        return arithmetic.requantize(sums, terms)
    return (sums.astype(np.float32) * conv.integer.step[:, None, None]).clip(conv.low, conv.high)


def _pool(pool: ops.Pool, tensor: Array, shape: Shape) -> Array:
    def taps(source: Array, padding: float) -> list[Array]:
        padded = _pad(source, pool.pads, constant_values=padding)
        return list(windows(padded, pool.kernel, pool.strides, (1, 1), shape))

    if pool.kind == "max":
        return np.max(taps(tensor, -np.inf), axis=0)
    counts = np.sum(taps(np.ones_like(tensor[:1]), 0), axis=0)
    return np.sum(taps(tensor, 0), axis=0) / counts


def windows(
    padded: Array,
    kernel: tuple[int, int],
    strides: tuple[int, int],
    dilations: tuple[int, int],
    shape: Shape,
) -> Iterator[Array]:
    """For each kernel position, the input values that it reads at all output positions."""
    for row, column in np.ndindex(kernel):
        window = padded[:, row * dilations[0] :: strides[0], column * dilations[1] :: strides[1]]
        yield window[:, : shape.height, : shape.width]


def _pad(tensor: Array, pads: ops.Pads, **filling: Any) -> Array:
    top, left, bottom, right = pads
    return (
        np.pad(tensor, ((0, 0), (top, bottom), (left, right)), **filling) if any(pads) else tensor
    )


def _erf(x: Array) -> Array:
    from scipy.special import erf  # It is slow to import, and few models need it.

    return erf(x)


_UNARY: dict[ops.UnaryKind, Callable[[Array], Array]] = {
    "abs": np.abs,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "log": np.log,
    "erf": _erf,
    "tanh": np.tanh,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "silu": lambda x: x / (1 + np.exp(-x)),
    "hard_swish": lambda x: x * (x + 3).clip(0, 6) * np.float32(1 / 6),
    "gelu": lambda x: x * (_erf(x * math.sqrt(0.5)) + 1) * 0.5,
}
_BINARY: dict[ops.BinaryKind, Callable[..., Array]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "min": np.minimum,
    "max": np.maximum,
}
