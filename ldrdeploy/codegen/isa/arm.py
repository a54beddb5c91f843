"""ARM: NEON on armv7 and arm64, and arm64's dot-product and matrix extensions."""

from collections.abc import Sequence
from typing import ClassVar

from ldrdeploy.codegen.isa.contract import Costs, InstructionSet, Product
from ldrdeploy.codegen.tir import Pointer, Value, concatenate, shuffle


class Neon(InstructionSet):
    """Two int8 products fit int16, as weights stay within +-127; they are then added in pairs.

    A running sum is two registers, which hold two halves each of lanes 0, 1 and of lanes 2, 3.
    The bias is added last, so that the first products need no register copied for them.
    """

    name: ClassVar[str] = "neon"
    features: ClassVar[tuple[str, ...]] = ("+neon",)
    vector_bytes = 16
    registers: ClassVar[int] = 32
    costs: ClassVar[Costs] = Costs(dot=3, weight=2, pixel=1, chains=4, terms_a_turn=4)
    flip = 0x80
    products_at_once: ClassVar[int] = 2

    add_pairs: ClassVar[str] = "aarch64.neon.saddlp"
    saturate: ClassVar[str] = "aarch64.neon.sqxtn"
    multiply_high: ClassVar[str] = "aarch64.neon.sqrdmulh"

    def registers_needed(self, pixels: int, vectors: int) -> int:
        return 2 * pixels * vectors + 2 * vectors + 6

    def word(self, address: Pointer) -> Value:
        """One load serves four neighbouring words, of which sdot picks one for free."""
        lane = address.offset.constant // 4 % 4
        return shuffle([(address + -4 * lane).load("int32", 4)], [lane] * 4).view("int8")

    def begin(self, bias: Value) -> list[Value]:
        return [bias.like(0), bias.like(0), bias]

    def dot(self, running: list[Value], products: Sequence[Product]) -> list[Value]:
        *halves, bias = running
        for first in range(0, len(products), 2):
            halves = [
                half + self._half_products(products[first : first + 2], 8 * number)
                for number, half in enumerate(halves)
            ]
        return [*halves, bias]

    def total(self, running: list[Value]) -> Value:
        *halves, bias = running
        return self._add_neighbours(halves) + bias

    def narrow32(self, first: Value, second: Value, shift: int) -> Value:
        return self._narrow("int16", first >> shift, second >> shift)

    def narrow16(self, first: Value, second: Value) -> Value:
        return self._narrow("int8", first, second)

    def scale16(self, values: Value, multipliers: Value) -> Value:
        return values.builder.intrinsic(self.multiply_high, "int16", 8, values, multipliers)

    def _add_neighbours(self, halves: list[Value]) -> Value:
        return halves[0].builder.intrinsic("aarch64.neon.addp", "int32", 4, *halves)

    def _narrow(self, dtype: str, *halves: Value) -> Value:
        call = halves[0].builder.intrinsic
        return concatenate([call(self.saturate, dtype, half.lanes, half) for half in halves])

    def _half_products(self, products: Sequence[Product], start: int) -> Value:
        wide = [
            activations.part(start, 8).cast("int16") * weights.part(start, 8).cast("int16")
            for activations, weights in products
        ]
        return wide[0].builder.intrinsic(self.add_pairs, "int32", 4, sum(wide[1:], wide[0]))


class Armv7(Neon):
    name = "armv7"
    registers = 16
    add_pairs = "arm.neon.vpaddls"
    saturate = "arm.neon.vqmovns"
    multiply_high = "arm.neon.vqrdmulh"

    def _add_neighbours(self, halves: list[Value]) -> Value:
        call = halves[0].builder.intrinsic
        pairs = ((half.part(0, 2), half.part(2, 2)) for half in halves)
        return concatenate([call("arm.neon.vpadd", "int32", 2, *pair) for pair in pairs])


class Dotprod(Neon):
    name: ClassVar[str] = "dotprod"
    features: ClassVar[tuple[str, ...]] = ("+neon", "+dotprod")
    costs: ClassVar[Costs] = Costs(
        dot=1, weight=1, pixel=0.25, chains=8, terms_a_turn=4, dots_a_turn=128, depthwise_cells=2
    )
    products_at_once: ClassVar[int] = 1

    begin = InstructionSet.begin
    total = InstructionSet.total

    def registers_needed(self, pixels: int, vectors: int) -> int:
        return pixels * vectors + vectors + -(-pixels // 4) + 1

    def dot(self, running: list[Value], products: Sequence[Product]) -> list[Value]:
        (total,) = running
        for activations, weights in products:
            # The by-lane form is only selected with the broadcast operand last.
            operands = total, weights, activations
            total = total.builder.intrinsic("aarch64.neon.sdot", "int32", 4, *operands)
        return [total]


class I8mm(Dotprod):
    name = "i8mm"
    features = ("+neon", "+dotprod", "+i8mm")

    def matrix(self, total: Value, activations: Value, weights: Value) -> Value:
        """Add two pixels' eight activations times two channels' eight weights to a 2x2 sum."""
        operands = total, activations, weights
        return total.builder.intrinsic("aarch64.neon.smmla", "int32", 4, *operands)
