"""Formulas written with Python's operators, which add the nodes that compute them to a draft."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ldrdeploy.graph import Node, ops
from ldrdeploy.importer.draft import DraftGraph
from ldrdeploy.importer.views import Array


@dataclass(frozen=True)
class Term:
    draft: DraftGraph
    node: Node

    def __add__(self, other: "Term | float") -> "Term":
        return self.combine("add", other)

    def __sub__(self, other: "Term | float") -> "Term":
        return self.combine("sub", other)

    def __mul__(self, other: "Term | float") -> "Term":
        return self.combine("mul", other)

    def __truediv__(self, other: "Term | float") -> "Term":
        return self.combine("div", other)

    def combine(self, kind: ops.BinaryKind, other: "Term | float") -> "Term":
        second = other.node if isinstance(other, Term) else self.draft.constant([[[other]]])
        shape = np.broadcast_shapes(self.node.shape, second.shape)
        return Term(self.draft, self.draft.add(ops.Binary(kind), [self.node, second], shape))

    def apply(self, kind: ops.UnaryKind) -> "Term":
        return self._then(ops.Unary(kind), self.node.shape)

    def clip(self, low: float, high: float) -> "Term":
        return self._then(ops.Clip(low, high), self.node.shape)

    def reduce(self, kind: Literal["sum", "max", "min"], axis: ops.Axis) -> "Term":
        shape = tuple(1 if n == axis else length for n, length in enumerate(self.node.shape))
        return self._then(ops.Reduce(kind, (axis,)), shape)

    def logit(self, margin: float) -> "Term":
        """The logit of a probability.

        Clamping it `margin` away from 0 and 1 keeps the result finite.
        """
        against = self * -1 + 1
        return self.clip(margin, 1).apply("log") - against.clip(margin, 1).apply("log")

    def along(self, axis: ops.Axis, values: Array) -> "Term":
        """A constant in the same draft, which varies along `axis` only."""
        shape = [-1 if n == axis else 1 for n in range(3)]
        return Term(self.draft, self.draft.constant(values.reshape(shape)))

    def _then(self, op: ops.Op, shape: tuple[int, ...]) -> "Term":
        return Term(self.draft, self.draft.add(op, [self.node], shape))
