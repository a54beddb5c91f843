"""The dot-product extension of arm64, whose sdot adds four int8 products to each lane."""

from collections.abc import Sequence

from ldrdeploy.codegen.isa.contract import Costs, Factors, InstructionSet, Opcode
from ldrdeploy.codegen.isa.neon import Neon
from ldrdeploy.codegen.tir import Value


class Dotprod(Neon):
    name = "dotprod"
    qemu_cpu = "cortex-a76"
    cpu_test = "getauxval(AT_HWCAP) >> 20 & 1"
    opcode = Opcode("sdot", words=((0xFFE0_FC00, 0x4E80_9400), (0xFFC0_F400, 0x4F80_E000)))
    features: tuple[str, ...] = ("+neon", "+dotprod")
    costs = Costs(
        dot=1,
        weight=1,
        pixel=0.25,
        chains=8,
        unrolled_terms=4,
        unrolled_dots=128,
        depthwise_cells=2,
    )
    products_at_once = 1

    begin = InstructionSet.begin
    total = InstructionSet.total

    def registers_needed(self, pixels: int, vectors: int) -> int:
        return pixels * vectors + vectors + -(-pixels // 4) + 1

    def dot(self, running: list[Value], products: Sequence[Factors]) -> list[Value]:
        (total,) = running
        for activations, weights in products:
            # The by-lane form is only selected with the broadcast operand last.
            operands = total, weights, activations
            total = total.builder.intrinsic("aarch64.neon.sdot", "int32", 4, *operands)
        return [total]
