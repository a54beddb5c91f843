"""A better basis for linear bottlenecks and residual streams.

Given:   Conv(W) -> tensor with no activation -> Conv(V)
Result:  Conv(T W) -> centred tensor -> Conv(V / T)

Rounding adds to each channel a noise in proportion to its spread. If the tensor has covariance C
and the outputs' gradient has covariance G, the error is sum(diag(T C T') * diag(T'^-1 G T^-1)).
It is least when T whitens C, scales the result by the fourth root of the whitened G, and then mixes
the channels so that all have the same spread. A few directions cause most of the error, so where
channels can be duplicated, those directions are left unmixed and are duplicated.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import fft

from ldrdeploy.graph import Graph, Node, ops
from ldrdeploy.quantize.analysis.probe import Floats
from ldrdeploy.quantize.analysis.sensitivity import Covariances

_SHRINKAGE = 0.1
"""Keeps directions that calibration hardly saw from being stretched, and clipped on rare frames."""
_EFFECT_SHRINKAGE = 0.002
"""Keeps directions that seemed not to affect the outputs from being neglected."""


class Spectrum:
    """A residual stream's independent directions, sorted with the most sensitive first."""

    def __init__(self, tensors: Sequence[Covariances], total_error: float) -> None:
        spread = np.average([t.spread for t in tensors], 0, [t.effect.trace() for t in tensors])
        effect = np.average([t.effect for t in tensors], 0, [t.spread.trace() for t in tensors])
        deviation = np.sqrt(np.maximum(spread.diagonal(), spread.trace() * 1e-12))
        units = np.outer(deviation, deviation)
        root = np.linalg.cholesky(_shrunk(spread / units, _SHRINKAGE))
        errors, axes = np.linalg.eigh(_shrunk(root.T @ (effect * units) @ root, _EFFECT_SHRINKAGE))
        self._whitening = axes.T[::-1] @ np.linalg.inv(root) / deviation
        self._errors = errors[::-1] * total_error / (spread.diagonal() @ effect.diagonal())
        self._spread, self._effect = spread, effect

    def errors(self, unmixed: int) -> Floats:
        """The error that rounding each channel causes, in the basis of `transform`."""
        rest = self._errors[unmixed:]
        return np.append(self._errors[:unmixed], np.full(len(rest), np.sqrt(rest).mean() ** 2))

    def transform(self, unmixed: int) -> Floats:
        """The first `unmixed` directions, then mixtures of the rest.

        Each is scaled to the same effect, so that the weights that read them are of one size.
        """
        rest = (self._errors**0.25)[unmixed:, None] * self._whitening[unmixed:]
        forward = np.vstack([self._whitening[:unmixed], fft.dct(rest, 4, axis=0, norm="ortho")])
        backward = np.linalg.inv(forward).T
        forward *= np.sqrt(np.vecdot(backward @ self._effect, backward))[:, None]
        return forward / np.sqrt(np.median(np.vecdot(forward @ self._spread, forward)))


@dataclass(frozen=True, eq=False)
class Basis:
    """new = forward @ (old - centre). The tensors of a stream differ only in their centres."""

    forward: Floats
    centre: Floats


def change_bases(graph: Graph, bases: Mapping[str, Basis]) -> Graph:
    """The same function, with the named tensors in new bases."""

    def changed(node: Node) -> Node:
        if not isinstance(conv := node.op, ops.Conv):
            return node
        weight, bias = conv.weight.astype(np.float64), conv.bias.astype(np.float64)
        if source := bases.get(node.inputs[0]):
            bias = bias + weight.sum((2, 3)) @ source.centre
            weight = np.moveaxis(np.tensordot(weight, np.linalg.inv(source.forward), (1, 0)), 3, 1)
        if own := bases.get(node.name):
            carried = sum(bases[name].centre for name in node.inputs[1:])
            bias = own.forward @ (bias + carried - own.centre)
            weight = np.tensordot(own.forward, weight, 1)
        conv = replace(conv, weight=weight.astype(np.float32, "C"), bias=bias.astype(np.float32))
        return replace(node, op=conv)

    return graph.replacing(map(changed, graph.nodes))


def _shrunk(matrix: Floats, share: float) -> Floats:
    return matrix + share * matrix.diagonal().mean() * np.eye(len(matrix))
