"""Scalars and vectors. Each operation becomes one TIR statement, and is emitted only once.

No multiply is ever contracted with an add, so float results are the same on every instruction set.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from ldrdeploy.codegen.tir import tirx

if TYPE_CHECKING:
    from ldrdeploy.codegen.tir.builder import Builder


def type_name(dtype: str, lanes: int) -> str:
    return dtype if lanes == 1 else f"{dtype}x{lanes}"


@cache
def item_bytes(dtype: str) -> int:
    return np.dtype(dtype).itemsize


@cache
def literal(number: float, dtype: str) -> Any:
    return tirx.const(number, dtype)


@dataclass(frozen=True, eq=False)
class Value:
    builder: Builder
    expression: Any
    dtype: str
    lanes: int
    bounds: tuple[float, float] = (-math.inf, math.inf)
    """The least and the greatest that a scalar can be."""

    @property
    def bytes(self) -> int:
        return self.lanes * item_bytes(self.dtype)

    def view(self, dtype: str) -> Value:
        """The same bytes as lanes of another type."""
        if dtype == self.dtype:
            return self
        lanes = self.bytes // item_bytes(dtype)
        return self.builder.inline(
            ("view", self, dtype),
            lambda: tirx.reinterpret(type_name(dtype, lanes), self.expression),
            dtype,
            lanes,
        )

    def cast(self, dtype: str) -> Value:
        """The same numbers in another type."""
        if dtype == self.dtype:
            return self
        return self.builder.once(
            ("cast", self, dtype),
            lambda: tirx.Cast(type_name(dtype, self.lanes), self.expression),
            dtype,
            self.lanes,
        )

    def broadcast(self, lanes: int) -> Value:
        """A scalar in every lane; a vector that is already that wide stays as it is."""
        if lanes == self.lanes:
            return self
        return self.builder.once(
            ("broadcast", self, lanes),
            lambda: tirx.Broadcast(self.expression, lanes),
            self.dtype,
            lanes,
        )

    def part(self, start: int, lanes: int) -> Value:
        return shuffle([self], range(start, start + lanes))

    def tiled(self, lanes: int) -> Value:
        """This vector, repeated until it is `lanes` wide."""
        return shuffle([self], [lane % self.lanes for lane in range(lanes)])

    def opaque(self) -> Value:
        """The same vector, with its origin hidden from LLVM. This costs no instruction."""
        floats = self.view("float32")
        fenced = self.builder.intrinsic("arithmetic.fence", "float32", floats.lanes, floats)
        return fenced.view(self.dtype)

    def select(self, then: Value, otherwise: Value | float) -> Value:
        """`then` where this condition holds."""
        other = then.like(otherwise)
        return self.builder.once(
            ("select", self, then, other),
            lambda: tirx.Select(self.expression, then.expression, other.expression),
            then.dtype,
            then.lanes,
        )

    def like(self, other: Value | float) -> Value:
        """`other` with this value's type and width."""
        if isinstance(other, Value):
            return other.broadcast(self.lanes)
        return self.builder.constant(other, self.dtype, self.lanes)

    def minimum(self, other: Value | float) -> Value:
        return self._binary(tirx.Min, other)

    def maximum(self, other: Value | float) -> Value:
        return self._binary(tirx.Max, other)

    def clip(self, low: float, high: float) -> Value:
        raised = self if low == -math.inf else self.maximum(low)
        return raised if high == math.inf else raised.minimum(high)

    def add_saturating(self, other: Value) -> Value:
        return self.builder.intrinsic("sadd.sat", self.dtype, self.lanes, self, other)

    def __add__(self, other: Value | float) -> Value:
        return self._binary(tirx.Add, other)

    def __sub__(self, other: Value | float) -> Value:
        return self._binary(tirx.Sub, other)

    def __mul__(self, other: Value | float) -> Value:
        return self._binary(tirx.Mul, other)

    def __truediv__(self, other: Value | float) -> Value:
        """Integers round toward zero."""
        return self._binary(tirx.Div, other)

    def __and__(self, other: Value | int) -> Value:
        return self._binary(tirx.BitwiseAnd, other)

    def __or__(self, other: Value | int) -> Value:
        return self._binary(tirx.BitwiseOr, other)

    def __xor__(self, other: Value | int) -> Value:
        return self._binary(tirx.BitwiseXor, other)

    def __lshift__(self, other: Value | int) -> Value:
        return self._binary(tirx.LShift, other)

    def __rshift__(self, other: Value | int) -> Value:
        return self._binary(tirx.RShift, other)

    def __lt__(self, other: Value | float) -> Value:
        right = self.like(other)
        return self.builder.inline(
            ("<", self, right),
            lambda: tirx.LT(self.expression, right.expression),
            "bool",
            self.lanes,
        )

    def _binary(self, node: Callable[..., Any], other: Value | float) -> Value:
        right = self.like(other)
        return self.builder.once(
            (node, self, right),
            lambda: node(self.expression, right.expression),
            self.dtype,
            self.lanes,
        )


def shuffle(sources: Sequence[Value], lanes: Sequence[int]) -> Value:
    """Pick `lanes` from `sources` laid end to end."""
    first, picks = sources[0], tuple(lanes)
    if picks == tuple(range(first.lanes)):
        return first
    # TIR wants at least as many lanes in as out.
    copies = -(-len(picks) // sum(source.lanes for source in sources))
    return first.builder.once(
        ("shuffle", *sources, picks),
        lambda: tirx.Shuffle(
            [source.expression for source in sources] * copies,
            [literal(lane, "int32") for lane in picks],
        ),
        first.dtype,
        len(picks),
    )


def concatenate(parts: Sequence[Value]) -> Value:
    return shuffle(parts, range(sum(part.lanes for part in parts)))


def interleave(first: Value, second: Value) -> list[Value]:
    """Interleave the lanes of the lower halves, then of the upper halves, of every 16 bytes."""
    block = first.lanes * 16 // first.bytes
    return [
        shuffle(
            [first, second],
            [
                source + start + half + lane
                for start in range(0, first.lanes, block)
                for lane in range(block // 2)
                for source in (0, first.lanes)
            ],
        )
        for half in (0, block // 2)
    ]
