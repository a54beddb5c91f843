"""Picking bytes out of a window of a row by offsets known only at run time, without gathers."""

from abc import ABC, abstractmethod
from functools import reduce
from operator import or_
from typing import ClassVar

from ldrdeploy.kernels.isa import InstructionSet, arm, x86
from ldrdeploy.kernels.tir import Pointer, Value, concatenate


class Picker(ABC):
    isa: ClassVar[InstructionSet]
    window_bytes: ClassVar[int]
    condition: ClassVar[str] = ""
    """The C function that tells whether the CPU has what this needs beyond the model's set."""

    @abstractmethod
    def pairs(self, window: Pointer, offsets: Value) -> tuple[Value, Value]:
        """The window's bytes at the even and at the odd `offsets`, both as int16 lanes."""


def halves(pairs: Value) -> tuple[Value, Value]:
    """The even and the odd bytes, as int16 lanes."""
    words = pairs.view("uint16")
    return (words & 0xFF).view("int16"), (words >> 8).view("int16")


class Sse4(Picker):
    """pshufb reaches 16 bytes, and gives 0 for offsets from 0x80, so parts are ORed together."""

    isa: ClassVar[InstructionSet] = x86.Sse4()
    window_bytes: ClassVar[int] = 64
    pshufb: ClassVar[str] = "x86.ssse3.pshuf.b.128"

    def pairs(self, window: Pointer, offsets: Value) -> tuple[Value, Value]:
        def pick(start: int) -> Value:
            part = (window + start).load("uint8", 16).tiled(offsets.lanes)
            within = (offsets ^ start) + 0x70
            return window.builder.intrinsic(self.pshufb, "uint8", offsets.lanes, part, within)

        return halves(reduce(or_, map(pick, range(0, self.window_bytes, 16))))


class Avx2(Sse4):
    isa = x86.Avx2()
    window_bytes = 128
    pshufb = "x86.avx2.pshuf.b"


class _Avx512Vbmi(x86.Avx2):
    name = "avx512vbmi"
    vector_bytes = 64
    features = (*x86.Avx512Vnni.features, "+avx512vbmi")


class Vbmi(Picker):
    isa = _Avx512Vbmi()
    window_bytes = 128
    condition = "cpu_has_vbmi"

    def pairs(self, window: Pointer, offsets: Value) -> tuple[Value, Value]:
        operands = window.load("uint8", 64), offsets, (window + 64).load("uint8", 64)
        return halves(
            window.builder.intrinsic("x86.avx512.vpermi2var.qi.512", "uint8", 64, *operands)
        )


class Neon(Picker):
    isa = arm.Neon()
    window_bytes = 64

    def pairs(self, window: Pointer, offsets: Value) -> tuple[Value, Value]:
        parts = [(window + start).load("uint8", 16) for start in range(0, 64, 16)]
        return halves(window.builder.intrinsic("aarch64.neon.tbl4", "uint8", 16, *parts, offsets))


class Armv7(Picker):
    isa = arm.Armv7()
    window_bytes = 32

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
