"""The NEON instructions that every arm64 CPU has."""

from collections.abc import Sequence

from ldrdeploy.codegen.isa.contract import Costs, Factors, InstructionSet, Opcode, Picker, halves
from ldrdeploy.codegen.tir import Pointer, Value, concatenate, shuffle


class Neon(InstructionSet):
    """Multiplies into int16, where two products fit because weights stay within +-127.

    Pairs of them are then added into int32. A running sum takes two registers: one has two partial
    sums for each of lanes 0 and 1, and the other for lanes 2 and 3.
    The bias is added last, so that the first products need no register copied for them.
    """

    name = "neon"
    qemu_cpu = "cortex-a53"
    cpu_test = "1"
    opcode = Opcode("smull", words=((0xBFE0_FC00, 0x0E20_C000),))
    features: tuple[str, ...] = ("+neon",)
    vector_bytes = 16
    registers = 32
    costs = Costs(dot=3, weight=2, pixel=1, chains=4, unrolled_terms=4)
    flip = 0x80
    products_at_once = 2

    add_pairs = "aarch64.neon.saddlp"
    saturate = "aarch64.neon.sqxtn"
    multiply_high = "aarch64.neon.sqrdmulh"

    def registers_needed(self, pixels: int, vectors: int) -> int:
        return 2 * pixels * vectors + 2 * vectors + 6

    def word(self, address: Pointer) -> Value:
        """One load serves four neighbouring words, since sdot can select a lane at no cost."""
        lane = address.offset.constant // 4 % 4
        return shuffle([(address + -4 * lane).load("int32", 4)], [lane] * 4).view("int8")

    def begin(self, bias: Value) -> list[Value]:
        return [bias.like(0), bias.like(0), bias]

    def dot(self, running: list[Value], products: Sequence[Factors]) -> list[Value]:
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

    def _half_products(self, products: Sequence[Factors], start: int) -> Value:
        wide = [
            activations.part(start, 8).cast("int16") * weights.part(start, 8).cast("int16")
            for activations, weights in products
        ]
        return wide[0].builder.intrinsic(self.add_pairs, "int32", 4, sum(wide[1:], wide[0]))

    def pickers(self) -> tuple[Picker, ...]:
        return (NeonPicker(),)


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
