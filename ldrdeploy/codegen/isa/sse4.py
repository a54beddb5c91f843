"""SSE4.2, which every x86-64 Android system has. The wider x86 sets build on it."""

from collections.abc import Sequence
from functools import reduce
from operator import or_

from ldrdeploy.codegen.isa.contract import Costs, Factors, InstructionSet, Opcode, Picker, halves
from ldrdeploy.codegen.tiles import PixelTile, Term, Tile
from ldrdeploy.codegen.tir import Pointer, Value, shuffle

_INTRINSICS = {
    "packssdw": ("sse2.packssdw.128", "avx2.packssdw", "avx512.packssdw.512"),
    "packsswb": ("sse2.packsswb.128", "avx2.packsswb", "avx512.packsswb.512"),
    "pmulhrsw": ("ssse3.pmul.hr.sw.128", "avx2.pmul.hr.sw", "avx512.pmul.hr.sw.512"),
    "pmaddwd": ("sse2.pmadd.wd", "avx2.pmadd.wd", "avx512.pmaddw.d.512"),
    "vpdpbusd": ("avx512.vpdpbusd.128", "avx512.vpdpbusd.256", "avx512.vpdpbusd.512"),
}

SPLIT_BYTES = 32
"""Split activations alternate this many bytes of even lanes with as many of odd lanes."""


def call(instruction: str, dtype: str, lanes: int, *operands: Value) -> Value:
    name = _INTRINSICS[instruction][operands[0].bytes // 32]
    return operands[0].builder.intrinsic(f"x86.{name}", dtype, lanes, *operands)


def split_activations(activations: Value) -> tuple[Value, Value]:
    """The even and the odd bytes, as 16-bit lanes."""
    pairs = activations.view("uint16")
    return pairs & 0xFF, pairs >> 8


def add_split_product(total: Value, halves: Sequence[Value], weights: Value) -> Value:
    pairs = weights.view("int16")
    for activations, factors in zip(halves, (pairs << 8 >> 8, pairs >> 8), strict=True):
        total += call("pmaddwd", "int32", total.lanes, activations.view("int16"), factors)
    return total


class Sse4(InstructionSet):
    """pmaddubsw would saturate at 255 * 127 * 2, so even and odd bytes multiply as int16."""

    name = "sse4"
    qemu_cpu = "Nehalem"
    cpu_test = "all_set(cpuid(1, 0).ecx, bit_SSE4_2)"
    opcode = Opcode("pmaddwd", rb"\x66[\x40-\x4f]?\x0f\xf5")
    features: tuple[str, ...] = ("+sse4.2",)
    vector_bytes = 16
    registers = 16
    costs = Costs(dot=1.3, weight=1, pixel=0.7, chains=2)
    flip = 0
    splits_bytes = True

    def registers_needed(self, pixels: int, vectors: int) -> int:
        return pixels * vectors + 2 * vectors + 4

    def dot(self, running: list[Value], products: Sequence[Factors]) -> list[Value]:
        (total,) = running
        for activations, weights in products:
            total = add_split_product(total, split_activations(activations), weights)
        return [total]

    def narrow32(self, first: Value, second: Value, shift: int) -> Value:
        return call("packssdw", "int16", 2 * first.lanes, first >> shift, second >> shift)

    def narrow16(self, first: Value, second: Value) -> Value:
        return call("packsswb", "int8", 2 * first.lanes, first, second)

    def scale16(self, values: Value, multipliers: Value) -> Value:
        return call("pmulhrsw", "int16", values.lanes, values, multipliers)

    def tiles(self, channels: int, split: bool) -> list[type[Tile]]:
        return [SplitTile if split else PixelTile]

    def pickers(self) -> tuple[Picker, ...]:
        return (Sse4Picker(),)


class SplitTile(PixelTile):
    """A `PixelTile` for activations that `SplitInput` has already split into 16-bit lanes."""

    @property
    def registers(self) -> int:
        return (self.pixels + 2) * len(self.vectors) + 2

    def add(self, state: list[Value], terms: Sequence[Term]) -> list[Value]:
        sums = list(state)
        for term in terms:
            weights = [term.weights(*vector) for vector in self.vectors]
            for pixel, word in enumerate(term.words):
                halves = [self.isa.word(word), self.isa.word(word + SPLIT_BYTES)]
                for at, factors in enumerate(weights, pixel * len(weights)):
                    sums[at] = add_split_product(sums[at], halves, factors)
        return sums

    def cycles(self, terms: int, weights_stay: bool) -> float:
        costs = self.isa.costs
        return terms * len(self.vectors) * (self.pixels * costs.dot + costs.weight)


class Sse4Picker(Picker):
    """pshufb picks from 16 bytes, so it runs on each part of the window and the results are ORed.

    It gives 0 for offsets of 0x80 and above, which is how the other parts' bytes are left out.
    """

    isa: InstructionSet = Sse4()
    window_bytes = 64
    pshufb = "x86.ssse3.pshuf.b.128"
    pmaddwd = "x86.sse2.pmadd.wd"

    def pairs(self, window: Pointer, offsets: Value) -> tuple[Value, Value]:
        def pick(start: int) -> Value:
            part = (window + start).load("uint8", 16).tiled(offsets.lanes)
            within = (offsets ^ start) + 0x70
            return window.builder.intrinsic(self.pshufb, "uint8", offsets.lanes, part, within)

        return halves(reduce(or_, map(pick, range(0, self.window_bytes, 16))))

    def weigh(self, upper: Value, lower: Value, weights: Pointer) -> list[Value]:
        """Unpacking stays within 16 bytes, so sum n has bytes 4n to 4n + 3 of every 16."""
        lanes, zero = self.isa.lanes, upper.like(0)
        pair = weights.load("int32").broadcast(lanes).view("int16")
        words = [
            quarter.view("int16")
            for half in _unpacked(upper, lower)
            for quarter in _unpacked(half, zero)
        ]
        return [upper.builder.intrinsic(self.pmaddwd, "int32", lanes, one, pair) for one in words]

    def in_order(self, sums: list[Value]) -> list[Value]:
        lanes = self.isa.lanes
        places = [at % 16 // 4 * lanes + at // 16 * 4 + at % 4 for at in range(4 * lanes)]
        return [
            shuffle(sums, places[start : start + lanes]) for start in range(0, 4 * lanes, lanes)
        ]


def _unpacked(first: Value, second: Value) -> list[Value]:
    """Interleave the low halves, then the high halves, of every 16 bytes (punpck[lh]bw)."""
    size = first.lanes
    places = [at % 2 * size + at // 16 * 16 + at % 16 // 2 for at in range(size)]
    return [shuffle([first, second], [place + half for place in places]) for half in (0, 8)]
