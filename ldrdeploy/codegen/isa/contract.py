"""What kernels need from an instruction set."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from ldrdeploy.codegen.tir import Pointer, Value

Product = tuple[Value, Value]
"""Vectors of stored activations and of int8 weights, to be multiplied four bytes to a lane."""


@dataclass(frozen=True)
class Costs:
    """Rough cycles in a multiplication loop, on the slowest common core, for choosing tiles."""

    dot: float
    weight: float
    """Fetching one vector of weights."""
    pixel: float
    """Fetching one pixel's four activations."""
    chains: int
    """The independent sums that it takes to hide the latency of `dot`."""
    terms_a_turn: int = 2
    """How far loops are unrolled, as are the next two: longer code, but less that only counts."""
    dots_a_turn: int = 32
    depthwise_cells: int = 1
    cache_bytes: int = 32 * 1024


class InstructionSet(ABC):
    name: ClassVar[str]
    features: ClassVar[tuple[str, ...]]
    """In LLVM's words."""
    vector_bytes: ClassVar[int]
    registers: ClassVar[int]
    costs: ClassVar[Costs]

    flip: ClassVar[int]
    """What stored activations are XORed with: 0x80 where dot products want them signed."""
    splits_bytes: ClassVar[bool] = False
    """Whether `dot` has to take even and odd bytes apart."""
    products_at_once: ClassVar[int] = 1
    """How many products `dot` works best on."""

    @property
    def lanes(self) -> int:
        return self.vector_bytes // 4

    @property
    def stored(self) -> str:
        """The type of quantized values in memory."""
        return "int8" if self.flip else "uint8"

    @abstractmethod
    def registers_needed(self, pixels: int, vectors: int) -> int:
        """For a tile of sums that is `pixels` by `vectors` of channels, with its operands."""

    def word(self, address: Pointer) -> Value:
        """The four activations at `address`, in every lane."""
        return address.load("int32").broadcast(self.lanes).view("int8")

    def begin(self, bias: Value) -> list[Value]:
        """The registers of a running sum."""
        return [bias]

    @abstractmethod
    def dot(self, running: list[Value], products: Sequence[Product]) -> list[Value]:
        """Add the products to a running sum, exactly."""

    def total(self, running: list[Value]) -> Value:
        """A running sum as int32 lanes."""
        return running[0]

    @abstractmethod
    def narrow32(self, first: Value, second: Value, shift: int) -> Value:
        """Shift and saturate to int16; each 16 bytes hold four lanes of `first`, then `second`."""

    @abstractmethod
    def narrow16(self, first: Value, second: Value) -> Value:
        """Saturate to int8; each 16 bytes hold eight lanes of `first`, then of `second`."""

    @abstractmethod
    def scale16(self, values: Value, multipliers: Value) -> Value:
        """(values * multipliers + 2**14) >> 15, in int16 lanes."""
