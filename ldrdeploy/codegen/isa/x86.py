"""x86-64, from the SSE4.2 that Android's emulator guarantees up to AVX-512 VNNI."""

from collections.abc import Sequence
from typing import ClassVar

from ldrdeploy.codegen.isa.contract import Costs, InstructionSet, Product
from ldrdeploy.codegen.tir import Value

_INTRINSICS = {
    "packssdw": ("sse2.packssdw.128", "avx2.packssdw", "avx512.packssdw.512"),
    "packsswb": ("sse2.packsswb.128", "avx2.packsswb", "avx512.packsswb.512"),
    "pmulhrsw": ("ssse3.pmul.hr.sw.128", "avx2.pmul.hr.sw", "avx512.pmul.hr.sw.512"),
    "pmaddwd": ("sse2.pmadd.wd", "avx2.pmadd.wd", "avx512.pmaddw.d.512"),
    "vpdpbusd": ("avx512.vpdpbusd.128", "avx512.vpdpbusd.256", "avx512.vpdpbusd.512"),
}

SPLIT_BYTES = 32
"""Activations that are stored split lie in runs of this size: even lanes, then odd lanes."""


def _call(instruction: str, dtype: str, lanes: int, *operands: Value) -> Value:
    name = _INTRINSICS[instruction][operands[0].bytes // 32]
    return operands[0].builder.intrinsic(f"x86.{name}", dtype, lanes, *operands)


def split_activations(activations: Value) -> tuple[Value, Value]:
    """The even and the odd bytes, as 16-bit lanes."""
    pairs = activations.view("uint16")
    return pairs & 0xFF, pairs >> 8


def add_split_product(total: Value, halves: Sequence[Value], weights: Value) -> Value:
    pairs = weights.view("int16")
    for activations, factors in zip(halves, (pairs << 8 >> 8, pairs >> 8), strict=True):
        total += _call("pmaddwd", "int32", total.lanes, activations.view("int16"), factors)
    return total


class Sse4(InstructionSet):
    """pmaddubsw would saturate at 255 * 127 * 2, so even and odd bytes multiply as int16."""

    name: ClassVar[str] = "sse4"
    features: ClassVar[tuple[str, ...]] = ("+sse4.2",)
    vector_bytes: ClassVar[int] = 16
    registers: ClassVar[int] = 16
    costs: ClassVar[Costs] = Costs(dot=1.3, weight=1, pixel=0.7, chains=2)
    flip = 0
    splits_bytes: ClassVar[bool] = True

    def registers_needed(self, pixels: int, vectors: int) -> int:
        return pixels * vectors + 2 * vectors + 4

    def dot(self, running: list[Value], products: Sequence[Product]) -> list[Value]:
        (total,) = running
        for activations, weights in products:
            total = add_split_product(total, split_activations(activations), weights)
        return [total]

    def narrow32(self, first: Value, second: Value, shift: int) -> Value:
        return _call("packssdw", "int16", 2 * first.lanes, first >> shift, second >> shift)

    def narrow16(self, first: Value, second: Value) -> Value:
        return _call("packsswb", "int8", 2 * first.lanes, first, second)

    def scale16(self, values: Value, multipliers: Value) -> Value:
        return _call("pmulhrsw", "int16", values.lanes, values, multipliers)


class Avx2(Sse4):
    name: ClassVar[str] = "avx2"
    features: ClassVar[tuple[str, ...]] = ("+avx2",)
    vector_bytes: ClassVar[int] = 32


class AvxVnni(Avx2):
    name: ClassVar[str] = "avxvnni"
    features: ClassVar[tuple[str, ...]] = ("+avx2", "+avxvnni")
    splits_bytes: ClassVar[bool] = False
    costs: ClassVar[Costs] = Costs(dot=0.5, weight=0.2, pixel=0.2, chains=8)

    def registers_needed(self, pixels: int, vectors: int) -> int:
        return pixels * vectors + vectors + 1

    def dot(self, running: list[Value], products: Sequence[Product]) -> list[Value]:
        (total,) = running
        for product in products:
            total = _call("vpdpbusd", "int32", total.lanes, total, *product)
        return [total]


class Avx512Vnni(AvxVnni):
    name = "avx512vnni"
    features = ("+avx512f", "+avx512bw", "+avx512dq", "+avx512vl", "+avx512vnni")
    vector_bytes = 64
    registers = 32
    costs = Costs(
        dot=0.5, weight=0.2, pixel=0.2, chains=8, depthwise_cells=2, cache_bytes=48 * 1024
    )
