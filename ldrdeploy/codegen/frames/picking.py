"""What the frame kernels need from each instruction set, beyond what the model's kernels use.

That is picking bytes out of a window of a row by offsets known only at run time, without gathers,
and multiplying the bytes of two rows by 16-bit weights.
"""

from abc import ABC, abstractmethod
from functools import reduce
from operator import or_
from typing import ClassVar

from ldrdeploy.codegen.isa import InstructionSet, arm, x86
from ldrdeploy.codegen.tir import Pointer, Value, concatenate, shuffle


class Picker(ABC):
    isa: ClassVar[InstructionSet]
    window_bytes: ClassVar[int]
    condition: ClassVar[str] = ""
    """The C function that tells whether the CPU has what this needs beyond the model's set."""

    @abstractmethod
    def pairs(self, window: Pointer, offsets: Value) -> tuple[Value, Value]:
        """The window's bytes at the even and at the odd `offsets`, both as int16 lanes."""

    @abstractmethod
    def weigh(self, upper: Value, lower: Value, weights: Pointer) -> list[Value]:
        """upper * weights[0] + lower * weights[1], as four int32 vectors in any order of lanes."""

    def in_order(self, sums: list[Value]) -> list[Value]:
        """Sums of what `weigh` returns, with their lanes in the order of the rows' bytes."""
        return sums


def halves(pairs: Value) -> tuple[Value, Value]:
    """The even and the odd bytes, as int16 lanes."""
    words = pairs.view("uint16")
    return (words & 0xFF).view("int16"), (words >> 8).view("int16")


class Sse4(Picker):
    """pshufb reaches 16 bytes, and gives 0 for offsets from 0x80, so parts are ORed together."""

    isa: ClassVar[InstructionSet] = x86.Sse4()
    window_bytes: ClassVar[int] = 64
    pshufb: ClassVar[str] = "x86.ssse3.pshuf.b.128"
    pmaddwd: ClassVar[str] = "x86.sse2.pmadd.wd"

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
    """punpcklbw and punpckhbw: the first and the last 8 of every 16 bytes, from each by turns."""
    size = first.lanes
    places = [at % 2 * size + at // 16 * 16 + at % 16 // 2 for at in range(size)]
    return [shuffle([first, second], [place + half for place in places]) for half in (0, 8)]


class Avx2(Sse4):
    isa = x86.Avx2()
    window_bytes = 128
    pshufb = "x86.avx2.pshuf.b"
    pmaddwd = "x86.avx2.pmadd.wd"


class _Avx512Vbmi(x86.Avx2):
    name = "avx512vbmi"
    vector_bytes = 64
    features = (*x86.Avx512Vnni.features, "+avx512vbmi")


class Vbmi(Sse4):
    isa = _Avx512Vbmi()
    window_bytes = 128
    condition = "cpu_has_vbmi"
    pmaddwd = "x86.avx512.pmaddw.d.512"

    def pairs(self, window: Pointer, offsets: Value) -> tuple[Value, Value]:
        operands = window.load("uint8", 64), offsets, (window + 64).load("uint8", 64)
        return halves(
            window.builder.intrinsic("x86.avx512.vpermi2var.qi.512", "uint8", 64, *operands)
        )


class Neon(Picker):
    isa: ClassVar[InstructionSet] = arm.Neon()
    window_bytes: ClassVar[int] = 64
    multiply_long: ClassVar[str] = "aarch64.neon.smull"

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


class Armv7(Neon):
    isa = arm.Armv7()
    window_bytes = 32
    multiply_long = "arm.neon.vmulls"

    def pairs(self, window: Pointer, offsets: Value) -> tuple[Value, Value]:
        parts = [(window + start).load("uint8", 8) for start in range(0, 32, 8)]
        picked = [
            window.builder.intrinsic("arm.neon.vtbl4", "uint8", 8, *parts, offsets.part(start, 8))
            for start in (0, 8)
        ]
        return halves(concatenate(picked))


_AVX2, _NEON = Avx2(), Neon()
PICKERS: dict[str, tuple[Picker, ...]] = {
    "sse4": (Sse4(),),
    "avx2": (_AVX2,),
    "avxvnni": (_AVX2,),
    "avx512vnni": (Vbmi(), _AVX2),
    "neon": (_NEON,),
    "dotprod": (_NEON,),
    "i8mm": (_NEON,),
    "armv7": (Armv7(),),
}
"""By the name of the model's instruction set. The first whose `condition` holds is used."""
