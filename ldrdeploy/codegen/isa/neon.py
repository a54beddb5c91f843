"""The NEON instructions that every arm64 CPU has."""

from collections.abc import Sequence
from typing import cast

from ldrdeploy.codegen.isa.contract import Costs, InstructionSet, Opcode, Picker, halves
from ldrdeploy.codegen.tiles import PixelTile, Term, Tile
from ldrdeploy.codegen.tir import Pointer, Value, concatenate


class Neon(InstructionSet):
    """Multiplies eight bytes at a time into int16 lanes, and widens them as seldom as it may."""

    name = "neon"
    qemu_cpu = "cortex-a53"
    cpu_test = "1"
    opcode = Opcode("smull", words=((0xBFE0_FC00, 0x0E20_C000),))
    features: tuple[str, ...] = ("+neon",)
    vector_bytes = 16
    registers = 32
    costs = Costs(dot=2.5, weight=2, pixel=1, chains=4, unrolled_terms=4, depthwise_cells=2)
    flip = 0x80
    has_dot_product = False
    core = "cortex-a53"
    keeps_order = adds_bias_late = True

    multiply_long = "aarch64.neon.smull"
    saturate = "aarch64.neon.sqxtn"
    multiply_high = "aarch64.neon.sqrdmulh"

    def tiles(self, channels: int) -> list[type[Tile]]:
        return [WideningTile]

    def word(self, address: Pointer) -> Value:
        """If LLVM knew that both halves are equal, it would copy the other factor's upper half to
        a register of its own, and not use smull2."""
        return address.load("float32").broadcast(self.lanes).opaque().view("int8")

    def multiply_add(self, total: Value | None, activations: Value, weights: Value) -> Value:
        """The products of eight bytes as int16 lanes, added to `total` if there is one."""
        products = weights.builder.intrinsic(self.multiply_long, "int16", 8, activations, weights)
        return total + products if total else products

    def add_widened(self, total: Value, pairs: Value) -> Value:
        """Add both int16 halves of each 32-bit lane of `pairs` to that lane of `total`."""
        return total + total.builder.intrinsic("aarch64.neon.saddlp", "int32", 4, pairs)

    def narrow32(self, vectors: Sequence[Value], shift: int) -> list[Value]:
        return self._narrow("int16", [vector >> shift for vector in vectors])

    def narrow16(self, vectors: Sequence[Value]) -> list[Value]:
        return self._narrow("int8", vectors)

    def scale16(self, values: Value, multipliers: Value) -> Value:
        return values.builder.intrinsic(self.multiply_high, "int16", 8, values, multipliers)

    def add_neighbours(self, halves: list[Value]) -> Value:
        return halves[0].builder.intrinsic("aarch64.neon.addp", "int16", 8, *halves)

    def _narrow(self, dtype: str, vectors: Sequence[Value]) -> list[Value]:
        """All the lower halves come first, because an upper half has to wait for its lower one."""

        def half(vector: Value) -> Value:
            return vector.builder.intrinsic(self.saturate, dtype, vector.lanes, vector)

        pairs = zip(list(map(half, vectors[::2])), vectors[1::2], strict=True)
        return [concatenate([lower, half(upper)]) for lower, upper in pairs]

    def pickers(self) -> tuple[Picker, ...]:
        return (NeonPicker(),)


class WideningTile(PixelTile):
    """A `PixelTile` that adds up each group of terms in int16, and only then widens it.

    weights        | c0 c0 c0 c0 c1 c1 c1 c1 | c2 c2 c2 c2 c3 c3 c3 c3 |   times a pixel's word
    smull, smlal   | eight int16 lanes       | eight more              |   for each term
    addp           | c0 c0 c1 c1 c2 c2 c3 c3 |                             for each group
    sadalp         | c0    c1    c2    c3    |                             into the int32 sums

    An in-order core waits for any result that is needed too soon. So each word is loaded one step
    early, and a pixel's last two steps run between the first products of the next pixel.
    """

    @property
    def registers(self) -> int:
        return (self.pixels + self.group) * len(self.vectors) + self._temporaries

    def cycles(self, terms: int, unrolled: bool) -> float:
        vectors = len(self.vectors)
        loaded = terms * vectors
        if unrolled:  # Weights, biases and multipliers stay in the registers that are left.
            left = self.isa.registers - self.pixels * vectors - self._temporaries
            loaded = max((terms + 2) * vectors - left, 0)
        arithmetic = 2 * vectors * (terms + -(-terms // self.group))
        waiting = 1.2 if vectors == 1 else 1
        return self.pixels * (arithmetic * waiting + terms) + loaded * self.isa.costs.weight

    def add(self, state: list[Value], terms: Sequence[Term]) -> list[Value]:
        isa, sums, vectors = cast(Neon, self.isa), list(state), self.vectors
        steps = [
            (pixel, terms[first : first + self.group])
            for first in range(0, len(terms), self.group)
            for pixel in range(self.pixels)
        ]
        words = [term.words[pixel] for pixel, group in steps for term in group]
        # The two int16 halves of each of the last pixel's sums, by the sum's place in `sums`.
        waiting: dict[int, list[Value]] = {}

        def widen(pairs: dict[int, Value]) -> None:
            for at, pair in pairs.items():
                sums[at] = isa.add_widened(sums[at], pair)

        for pixel, group in steps:
            isa.word(words[0])  # A value that is asked for again is not loaded again.
            weights = [[term.weights(*vector) for vector in vectors] for term in group]
            halves: dict[int, list[Value]] = {}
            for factors in weights:
                word = isa.word(words.pop(0))
                if words:
                    isa.word(words[0])
                pairs = {}
                for at, vector in enumerate(factors, pixel * len(vectors)):
                    if waiting:
                        earlier = min(waiting)
                        pairs[earlier] = isa.add_neighbours(waiting.pop(earlier))
                    halves[at] = [
                        isa.multiply_add(half, word.part(start, 8), vector.part(start, 8))
                        for half, start in zip(halves.get(at, (None, None)), (0, 8), strict=True)
                    ]
                widen(pairs)
            waiting = halves
        widen({at: isa.add_neighbours(halves) for at, halves in waiting.items()})
        return sums

    @property
    def _temporaries(self) -> int:
        return 3 * len(self.vectors) + 2


class NeonPicker(Picker):
    isa: InstructionSet = Neon()
    window_bytes = 64
    multiply_long = "aarch64.neon.smull"

    def pairs(self, window: Pointer, offsets: Value) -> tuple[Value, Value]:
        parts = [(window + start).load("uint8", 16) for start in range(0, 64, 16)]
        return halves(window.builder.intrinsic("aarch64.neon.tbl4", "uint8", 16, *parts, offsets))

    def weigh(self, upper: Value, lower: Value, weights: Pointer) -> list[Value]:
        def products(row: Value, weight: Value) -> list[Value]:
            wide = [row.part(start, 8).cast("int16") for start in (0, 8)]
            parts = [half.part(start, 4) for half in wide for start in (0, 4)]
            return [
                row.builder.intrinsic(self.multiply_long, "int32", 4, part, weight.broadcast(4))
                for part in parts
            ]

        above, below = (
            products(upper, weights.load("int16")),
            products(lower, (weights + 2).load("int16")),
        )
        return [first + second for first, second in zip(above, below, strict=True)]
