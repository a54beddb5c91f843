"""SSE4.2, which every x86-64 Android system has. The wider x86 sets build on it."""

from collections.abc import Sequence
from functools import reduce
from operator import add, or_

from ldrdeploy.codegen.isa.contract import Costs, Factors, InstructionSet, Opcode, Picker, halves
from ldrdeploy.codegen.tir import Pointer, Value, shuffle

_INTRINSICS = {
    "packssdw": ("sse2.packssdw.128", "avx2.packssdw", "avx512.packssdw.512"),
    "packsswb": ("sse2.packsswb.128", "avx2.packsswb", "avx512.packsswb.512"),
    "pmulhrsw": ("ssse3.pmul.hr.sw.128", "avx2.pmul.hr.sw", "avx512.pmul.hr.sw.512"),
    "pmaddwd": ("sse2.pmadd.wd", "avx2.pmadd.wd", "avx512.pmaddw.d.512"),
    "pmaddubsw": ("ssse3.pmadd.ub.sw.128", "avx2.pmadd.ub.sw", "avx512.pmaddubs.w.512"),
    "vpdpbusd": ("avx512.vpdpbusd.128", "avx512.vpdpbusd.256", "avx512.vpdpbusd.512"),
}


def call(instruction: str, dtype: str, lanes: int, *operands: Value) -> Value:
    name = _INTRINSICS[instruction][operands[0].bytes // 32]
    return operands[0].builder.intrinsic(f"x86.{name}", dtype, lanes, *operands)


class Sse4(InstructionSet):
    name = "sse4"
    qemu_cpu = "Nehalem"
    cpu_test = "all_set(cpuid(1, 0).ecx, bit_SSE4_2)"
    opcode = Opcode("pmaddwd", rb"\x66[\x40-\x4f]?\x0f\xf5")
    features: tuple[str, ...] = ("+sse4.2",)
    vector_bytes = 16
    registers = 16
    costs = Costs(dot=1.3, weight=1, pixel=0.7, chains=2, unrolled_terms=4)
    flip = 0
    has_dot_product = False

    def registers_needed(self, pixels: int, vectors: int, group: int) -> int:
        return (pixels + min(group, 2) + 2 * (group == 0)) * vectors + 4

    def dot(self, total: Value, activations: Value, weights: Value) -> Value:
        """pmaddubsw would saturate at 255 * 127 * 2, so even and odd bytes multiply as int16."""
        pairs = weights.view("int16")
        for factors in zip(halves(activations), (pairs << 8 >> 8, pairs >> 8), strict=True):
            total += call("pmaddwd", "int32", total.lanes, *factors)
        return total

    def add_products(self, total: Value, products: Sequence[Factors], short: bool) -> Value:
        if not short:
            return super().add_products(total, products, short)
        pairs = reduce(add, (call("pmaddubsw", "int16", 2 * total.lanes, *one) for one in products))
        return total + call("pmaddwd", "int32", total.lanes, pairs, pairs.like(1))

    def narrow32(self, vectors: Sequence[Value], shift: int) -> list[Value]:
        return self._pack("packssdw", "int16", [vector >> shift for vector in vectors])

    def narrow16(self, vectors: Sequence[Value]) -> list[Value]:
        return self._pack("packsswb", "int8", vectors)

    def scale16(self, values: Value, multipliers: Value) -> Value:
        return call("pmulhrsw", "int16", values.lanes, values, multipliers)

    def _pack(self, instruction: str, dtype: str, vectors: Sequence[Value]) -> list[Value]:
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        return [call(instruction, dtype, 2 * pair[0].lanes, *pair) for pair in pairs]

    def pickers(self) -> tuple[Picker, ...]:
        return (Sse4Picker(),)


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
