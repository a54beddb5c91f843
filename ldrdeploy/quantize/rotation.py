"""A better basis for linear bottlenecks and residual streams.

Given:   Conv(W) -> tensor with no activation -> Conv(V)
Result:  Conv(T W) -> centred tensor -> Conv(V / T)

Rounding adds to each channel a noise in proportion to its spread. If the tensor has covariance C
and the outputs' gradients have covariance G, the harm is sum(diag(T C T') * diag(T'^-1 G T^-1)).
It is least when T whitens C, scales the result by the fourth root of the whitened G, and then mixes
the channels so that all have the same spread. Mixing also shortens their tails.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import fft

from ldrdeploy.graph import Graph, Node, ops
from ldrdeploy.progress import track
from ldrdeploy.quantize.frames import Image
from ldrdeploy.quantize.gradients import backpropagate, random_direction
from ldrdeploy.quantize.plan import Plan
from ldrdeploy.quantize.probe import Probe
from ldrdeploy.quantize.statistics import Floats

_SHRINKAGE = 0.01
"""Keeps directions that calibration hardly saw from being stretched, or from being neglected."""


@dataclass(frozen=True, eq=False)
class _Basis:
    forward: Floats
    """new = forward @ (old - centre), where each tensor has its own centre."""
    centre: Floats


def rotate_streams(graph: Graph, plan: Plan, frames: Sequence[Image]) -> Graph:
    """The same function, with each stream in the basis in which rounding harms it least."""
    streams = _streams(graph, plan)
    if not streams:
        return graph
    means, spreads, effects = _observe(graph, [name for s in streams for name in s], frames)
    bases = {}
    for stream in streams:
        forward = _best_basis(
            [spreads[name] for name in stream], [effects[name] for name in stream]
        )
        for name in stream:
            # Padding stands for zero, which a shift would change.
            padded = any(any(getattr(reader.op, "pads", ())) for reader in graph.readers(name))
            bases[name] = _Basis(forward, means[name] * (not padded))
    return graph.replacing(_in_bases(node, bases) for node in graph.nodes)


def _streams(graph: Graph, plan: Plan) -> list[list[str]]:
    """Sets of tensors, joined by residuals, that only dense convolutions make and read."""

    def is_dense(node: Node) -> bool:
        return isinstance(node.op, ops.Conv) and node.op.groups == 1

    def is_free(node: Node) -> bool:
        linear = isinstance(node.op, ops.Conv) and (node.op.low, node.op.high) == (-np.inf, np.inf)
        inner = node.name not in graph.outputs.values()
        return linear and inner and all(map(is_dense, [node, *graph.readers(node.name)]))

    first: dict[str, str] = {}
    streams: dict[str, list[str]] = {}
    for node in graph.nodes:
        residual = node.inputs[1:] if isinstance(node.op, ops.Conv) else ()
        first[node.name] = first[residual[0]] if residual else node.name
        streams.setdefault(first[node.name], []).append(node.name)
    return [
        stream
        for stream in streams.values()
        if set(stream) & set(plan.tensors) and all(is_free(graph[name]) for name in stream)
    ]


def _observe(
    graph: Graph, names: Sequence[str], frames: Sequence[Image]
) -> tuple[dict[str, Floats], dict[str, Floats], dict[str, Floats]]:
    """Each tensor's mean, its covariance, and the covariance of the gradient at it."""
    probe, random = Probe(graph, (node.name for node in graph.nodes)), np.random.default_rng(0)
    means = {name: np.zeros(graph[name].shape.channels) for name in names}
    squares = {name: np.zeros((len(mean), len(mean))) for name, mean in means.items()}
    effects = {name: zeros.copy() for name, zeros in squares.items()}
    for rgb in track(frames, "Measuring sensitivity"):
        values = probe(rgb)
        products = {}
        for node, gradient in backpropagate(graph, values, random_direction(graph, random)):
            if node.name in means:
                flat = gradient.reshape(len(gradient), -1)
                products[node.name] = flat @ flat.T
        # A few frames are far more sensitive than the rest, and must not decide alone.
        weight = 1 / np.sqrt(sum(map(np.trace, products.values())) + 1e-30)
        for name, product in products.items():
            flat = values[name].reshape(len(product), -1).astype(np.float64)
            means[name] += flat.mean(1) / len(frames)
            squares[name] += flat @ flat.T / (flat.shape[1] * len(frames))
            effects[name] += product * weight
    return means, {name: squares[name] - np.outer(m, m) for name, m in means.items()}, effects


def _best_basis(spreads: Sequence[Floats], effects: Sequence[Floats]) -> Floats:
    spread = _total(spreads, map(np.trace, effects))
    effect = _total(effects, map(np.trace, spreads))
    size = len(spread)
    if not (np.isfinite([spread, effect]).all() and min(spread.trace(), effect.trace()) > 0):
        return np.eye(size)
    deviation = np.sqrt(np.maximum(spread.diagonal(), spread.trace() * 1e-8))
    units = np.outer(deviation, deviation)
    root = np.linalg.cholesky(_shrunk(spread / units))
    harms, axes = np.linalg.eigh(_shrunk(root.T @ (effect * units) @ root))
    forward = (harms**0.25)[:, None] * axes.T @ np.linalg.inv(root) / deviation
    forward = fft.dct(forward, type=4, axis=0, norm="ortho")
    return forward / np.sqrt(np.mean([np.trace(forward @ s @ forward.T) for s in spreads]) / size)


def _total(matrices: Sequence[Floats], weights: Iterable[float]) -> Floats:
    return np.tensordot(list(weights), matrices, 1)


def _shrunk(matrix: Floats) -> Floats:
    return matrix + _SHRINKAGE * matrix.diagonal().mean() * np.eye(len(matrix))


def _in_bases(node: Node, bases: Mapping[str, _Basis]) -> Node:
    if not isinstance(conv := node.op, ops.Conv):
        return node
    weight, bias = conv.weight.astype(np.float64), conv.bias.astype(np.float64)
    if source := bases.get(node.inputs[0]):
        bias = bias + weight.sum((2, 3)) @ source.centre
        weight = np.einsum("oihw,ij->ojhw", weight, np.linalg.inv(source.forward), optimize=True)
    if own := bases.get(node.name):
        bias = own.forward @ sum(
            (bases[name].centre for name in node.inputs[1:]), bias - own.centre
        )
        weight = np.tensordot(own.forward, weight, 1)
    weight, bias = np.ascontiguousarray(weight, np.float32), bias.astype(np.float32)
    return replace(node, op=replace(conv, weight=weight, bias=bias))
