"""What kernels need from an instruction set."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ldrdeploy.codegen.tiles import PixelTile, Tile
from ldrdeploy.codegen.tir import Pointer, Value

Factors = tuple[Value, Value]
"""A vector of activations and one of int8 weights. Each lane sums four products of bytes."""


@dataclass(frozen=True)
class Costs:
    """Estimated cycles in the inner loop on the slowest common core, used to choose tiles."""

    dot: float
    weight: float
    """The cost of loading one vector of weights."""
    pixel: float
    """The cost of loading one pixel's four activations."""
    chains: int
    """How many independent sums are needed to hide the latency of `dot`."""
    unrolled_terms: int = 2
    """Unroll factor of the inner loop. Larger means more code and less loop overhead."""
    unrolled_dots: int = 32
    """Small tiles are repeated across the row until an iteration has this many dot products."""
    depthwise_cells: int = 1
    """The cells that one iteration of a depthwise loop writes."""
    cache_bytes: int = 32 * 1024


class Opcode(NamedTuple):
    """How to recognise an instruction in machine code."""

    name: str
    pattern: bytes = b""
    """On x86, a regular expression for its bytes."""
    words: tuple[tuple[int, int], ...] = ()
    """On ARM, a mask of the fixed bits of each of its forms, and the values of those bits."""

    def occurs_in(self, code: bytes) -> bool:
        if self.pattern:
            return bool(re.search(self.pattern, code))
        words = np.frombuffer(code, "<u4", len(code) // 4)
        return any((words & mask == bits).any() for mask, bits in self.words)


class InstructionSet(ABC):
    name: str
    qemu_cpu: str
    """The oldest CPU of QEMU that has this set, or "" if QEMU cannot emulate it."""
    cpu_test: str
    """A C expression, using targets/native/cpu.h, that is true if the CPU has this set."""
    opcode: Opcode
    """An instruction that integer convolutions multiply with. Inspection looks for it."""
    features: tuple[str, ...]
    """The target features that LLVM is given."""
    vector_bytes: int
    registers: int
    costs: Costs

    flip: int
    """Stored activations are XORed with this. It is 0x80 if `dot` needs signed activations."""
    has_dot_product: bool = True
    """If not, bytes are multiplied into 16-bit lanes, and small weights make it faster."""
    core: str = ""
    """The core that LLVM schedules the instructions for, if not a generic one."""
    keeps_order: bool = False
    """Whether integer kernels keep the order in which they are written. With many temporaries,
    LLVM's own order for an in-order core runs out of registers."""
    in_order_variant: "InstructionSet | None" = None
    """Other integer kernels with the same instructions, which run where its `cpu_test` holds."""
    load_bytes: int = 64
    """The widest load of activations that is worth making."""
    adds_bias_late: bool = False
    """Whether sums start at zero, and get their bias once they are narrowed, if that is exact."""

    @property
    def lanes(self) -> int:
        return self.vector_bytes // 4

    @property
    def stored(self) -> str:
        """The type of quantized values in memory."""
        return "int8" if self.flip else "uint8"

    def tiles(self, channels: int) -> list[type[Tile]]:
        """The kinds of tile for this many channels."""
        return [PixelTile]

    @abstractmethod
    def pickers(self) -> tuple["Picker", ...]:
        """The byte shuffles of the frame kernels. The first whose `condition` holds is used."""

    def registers_needed(self, pixels: int, vectors: int, group: int) -> int:
        """The registers for `pixels` by `vectors` sums, and for their operands."""
        return pixels * vectors + vectors + 1

    def start(self, biases: Pointer, lanes: int) -> Value:
        """The first value of a sum."""
        return biases.load("int32", lanes)

    def word(self, address: Pointer) -> Value:
        """The four activations at `address`, in every lane."""
        return address.load("int32").broadcast(self.lanes).view("int8")

    def add_products(self, total: Value, products: Sequence[Factors], short: bool) -> Value:
        """Add the products to int32 sums, exactly.

        `short` promises that the weights keep a bound of `int16_sums`, with these as one group.
        """
        for factors in products:
            total = self.dot(total, *factors)
        return total

    def dot(self, total: Value, activations: Value, weights: Value) -> Value:
        """Add four products of bytes to each int32 lane. NEON's own kernels do without it."""
        raise NotImplementedError

    @abstractmethod
    def narrow32(self, vectors: Sequence[Value], shift: int) -> list[Value]:
        """Shift each pair of vectors, and saturate it to one vector of int16.

        Each 16 bytes hold four lanes of the first vector, and then four of the second.
        """

    @abstractmethod
    def narrow16(self, vectors: Sequence[Value]) -> list[Value]:
        """Saturate each pair to int8. Each 16 bytes hold eight lanes of one, then of the other."""

    @abstractmethod
    def scale16(self, values: Value, multipliers: Value) -> Value:
        """(values * multipliers + 2**14) >> 15, in int16 lanes."""


class Picker(ABC):
    """Picks bytes from a row by offsets known only at run time, and weighs two rows' bytes."""

    isa: InstructionSet
    window_bytes: int
    condition: str = ""
    """The name of a C function that tests for any further CPU feature that this needs."""

    @abstractmethod
    def pairs(self, window: Pointer, offsets: Value) -> tuple[Value, Value]:
        """The window's bytes at the even and at the odd `offsets`, both as int16 lanes."""

    @abstractmethod
    def weigh(self, upper: Value, lower: Value, weights: Pointer) -> list[Value]:
        """upper * weights[0] + lower * weights[1], as four int32 vectors in any order of lanes."""

    def in_order(self, sums: list[Value]) -> list[Value]:
        """Reorder the lanes of sums from `weigh` to match the order of the bytes in the row."""
        return sums


def halves(pairs: Value) -> tuple[Value, Value]:
    """The even and the odd bytes, as int16 lanes."""
    words = pairs.view("uint16")
    return (words & 0xFF).view("int16"), (words >> 8).view("int16")
