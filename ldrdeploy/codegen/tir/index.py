"""Coordinates and addresses, kept affine so that their constant parts stay known in Python."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from ldrdeploy.codegen.tir import tirx
from ldrdeploy.codegen.tir.value import Value, item_bytes, literal, shuffle, type_name

if TYPE_CHECKING:
    from ldrdeploy.codegen.tir.builder import Builder

_LONGEST_RUN = 256
OVERREACH = _LONGEST_RUN
"""How many bytes beyond the last address a gather may read, unless it is `exact`."""
_WIDEST_GAP = 16

VOLATILE_LOAD = "volatile_load"
"""TIR has no volatile load from a parameter, so `write_llvm` makes one of each call to this."""


@dataclass(frozen=True)
class Index:
    """constant + sum(value * factor for value, factor in terms)."""

    constant: int = 0
    terms: tuple[tuple[Value, int], ...] = ()

    @staticmethod
    def of(number: Index | Value | int) -> Index:
        if isinstance(number, Value):
            return Index(0, ((number.cast(number.builder.index_type), 1),))
        return number if isinstance(number, Index) else Index(number)

    @property
    def bounds(self) -> tuple[float, float]:
        ends = [sorted(end * factor for end in value.bounds) for value, factor in self.terms]
        low, high = (self.constant + sum(end[side] for end in ends) for side in (0, 1))
        return low, high

    def __add__(self, other: Index | int) -> Index:
        if isinstance(other, int):
            return Index(self.constant + other, self.terms)
        factors = dict(self.terms)
        for value, factor in other.terms:
            factors[value] = factors.get(value, 0) + factor
        terms = tuple(term for term in factors.items() if term[1])
        return Index(self.constant + other.constant, terms)

    def __sub__(self, other: Index | int) -> Index:
        return self + other * -1

    def __mul__(self, by: int) -> Index:
        terms = tuple((value, factor * by) for value, factor in self.terms if by)
        return Index(self.constant * by, terms)

    def __floordiv__(self, by: int) -> Index:
        """Floor division. The index must not be negative, unless `by` divides all its terms."""
        if all(factor % by == 0 for _, factor in self.terms):
            terms = tuple((value, factor // by) for value, factor in self.terms)
            return Index(self.constant // by, terms)
        return Index.of(self._unsigned(self.terms[0][0].builder) / by)

    def __mod__(self, by: int) -> Index:
        return self - self // by * by

    def minimum(self, other: Index | int) -> Index:
        return self._extreme(Index.of(other), smaller=True)

    def maximum(self, other: Index | int) -> Index:
        return self._extreme(Index.of(other), smaller=False)

    def clamp(self, size: int) -> Index:
        """The nearest index in [0, size)."""
        return self.maximum(0).minimum(size - 1)

    def always_within(self, size: int) -> bool:
        low, high = self.bounds
        return low >= 0 and high < size

    def within(self, builder: Builder, size: int) -> Value:
        """Whether this index lies in [0, size)."""
        return self._unsigned(builder) < size

    def value(self, builder: Builder) -> Value:
        products = [value * factor if factor != 1 else value for value, factor in self.terms]
        if self.constant or not products:
            products.append(builder.constant(self.constant, builder.index_type))
        return sum(products[1:], products[0])

    def _unsigned(self, builder: Builder) -> Value:
        return self.value(builder).cast("int32").view("uint32")

    def _extreme(self, other: Index, smaller: bool) -> Index:
        difference = self - other
        low, high = difference.bounds
        if high <= 0 or low >= 0:
            return self if (high <= 0) == smaller else other
        builder = difference.terms[0][0].builder
        left, right = self.value(builder), other.value(builder)
        return Index.of(left.minimum(right) if smaller else left.maximum(right))


@dataclass(frozen=True, eq=False)
class Pointer:
    """A byte offset into one of a kernel's pointer parameters. Nothing needs to be aligned.

    TVM assumes that parameters never alias, so all that is written goes through a single one.
    """

    builder: Builder
    buffer: Any
    writable: bool
    offset: Index = Index()

    def __add__(self, offset: Index | int) -> Pointer:
        return Pointer(self.builder, self.buffer, self.writable, self.offset + offset)

    def load(self, dtype: str, lanes: int = 1) -> Value:
        size = lanes * item_bytes(dtype)
        version = self.builder.memory_version if self.writable else None
        return self.builder.once(
            ("load", id(self.buffer), self.offset, dtype, lanes, version),
            lambda: tirx.reinterpret(
                type_name(dtype, lanes), tirx.BufferLoad(self.buffer, [self._span(size)])
            ),
            dtype,
            lanes,
        )

    def reload(self, dtype: str, lanes: int) -> Value:
        """A volatile load, which LLVM neither shares, widens, nor moves out of a loop."""
        kind, address = type_name(dtype, lanes), tirx.BufferLoad(self.buffer, [self._span(1)])
        call = tirx.call_extern(kind, f"{VOLATILE_LOAD}_{kind}", tirx.address_of(address))
        return self.builder.once(object(), lambda: call, dtype, lanes)

    def store(self, value: Value) -> None:
        data = value.view("uint8").expression
        self.builder.emit(tirx.BufferStore(self.buffer, data, [self._span(value.bytes)]))
        self.builder.memory_version += 1

    def prefetch(self, level: int) -> None:
        """Start fetching this address, which need not be valid, into that level of cache."""
        address = tirx.address_of(tirx.BufferLoad(self.buffer, [self._span(1)]))
        read, locality, data = (literal(number, "int32") for number in (0, 4 - level, 1))
        call = tirx.call_llvm_intrin("void", "llvm.prefetch", address, read, locality, data)
        self.builder.emit(tirx.Evaluate(call))

    def anchored(self) -> Pointer:
        """The same address, made opaque so that LLVM holds it in a register as a base."""
        offset = self.offset.value(self.builder)
        return replace(self, offset=Index.of(offset | offset >> 31))

    def unless(self, condition: Value, other: Pointer) -> Pointer:
        """This pointer where `condition` holds, and otherwise `other`, into the same parameter."""
        chosen = condition.select(self.offset.value(self.builder), other.offset.value(self.builder))
        return replace(self, offset=Index.of(chosen))

    def _span(self, size: int) -> Any:
        varying = Index(0, self.offset.terms).value(self.builder).expression
        start = tirx.Add(varying, literal(self.offset.constant, self.builder.index_type))
        return start if size == 1 else tirx.Ramp(start, literal(1, self.builder.index_type), size)


def gather(addresses: Sequence[Pointer], dtype: str, exact: bool = False) -> Value:
    """Load one lane from each address. Addresses a short, fixed distance apart share a load."""
    size = item_bytes(dtype)
    families = defaultdict(set)
    for address in addresses:
        offset = address.offset
        families[offset.terms, offset.constant % size].add(offset.constant)

    origin = addresses[0] + addresses[0].offset * -1
    loads: list[Value] = []
    lane_of = {}
    for (terms, _), constants in families.items():
        for run in _runs(sorted(constants), size):
            before = sum(load.lanes for load in loads)
            lane_of.update({(terms, at): before + (at - run[0]) // size for at in run})
            lanes = (run[-1] - run[0]) // size + 1
            lanes = lanes if exact else 1 << (lanes - 1).bit_length()
            loads.append((origin + Index(run[0], terms)).load(dtype, lanes))
    return shuffle(loads, [lane_of[at.offset.terms, at.offset.constant] for at in addresses])


def _runs(constants: list[int], size: int) -> list[list[int]]:
    runs = [[constants[0]]]
    for constant in constants[1:]:
        first, last = runs[-1][0], runs[-1][-1]
        if constant - last > _WIDEST_GAP * size or constant - first >= _LONGEST_RUN:
            runs.append([])
        runs[-1].append(constant)
    return runs
