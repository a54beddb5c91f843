"""The dot-product extension of arm64, whose sdot adds four int8 products to each lane.

Phones pair out-of-order cores with the in-order Cortex-A55, and the two want opposite things. The
former are short of vector pipes but load for free. The A55 takes two cycles for a 128-bit load, but
runs a 64-bit one beside an sdot. So each kernel has two variants, chosen by the core that it is on.
"""

from dataclasses import replace

from ldrdeploy.codegen.isa.contract import Costs, Opcode
from ldrdeploy.codegen.isa.neon import Neon
from ldrdeploy.codegen.tiles import PixelTile, Tile
from ldrdeploy.codegen.tir import Pointer, Value, shuffle


class _Sdot(Neon):
    """What the two variants share."""

    qemu_cpu = "cortex-a76"
    opcode = Opcode("sdot", words=((0xFFE0_FC00, 0x4E80_9400), (0xFFC0_F400, 0x4F80_E000)))
    features: tuple[str, ...] = ("+neon", "+dotprod")
    costs = Costs(
        dot=1,
        weight=0.5,
        pixel=0.125,
        chains=8,
        unrolled_terms=4,
        unrolled_dots=256,
        depthwise_cells=2,
    )
    has_dot_product = True
    keeps_order = adds_bias_late = False
    load_bytes = 16

    def tiles(self, channels: int) -> list[type[Tile]]:
        return [PixelTile]

    def registers_needed(self, pixels: int, vectors: int, group: int) -> int:
        return (pixels + 1) * vectors + 3

    def word(self, address: Pointer) -> Value:
        """One load serves neighbouring words, since sdot can select a lane at no cost."""
        lane = address.offset.constant % self.load_bytes // 4
        words = (address + -4 * lane).load("int32", self.load_bytes // 4)
        return shuffle([words], [lane] * 4).view("int8")

    def dot(self, total: Value, activations: Value, weights: Value) -> Value:
        # The by-lane form is only selected with the broadcast operand last.
        return total.builder.intrinsic("aarch64.neon.sdot", "int32", 4, total, weights, activations)


class DotprodInOrder(_Sdot):
    """Loads activations 64 bits at a time, and keeps LLVM from joining those loads."""

    name = "dotprod_in_order"
    core = "cortex-a55"
    qemu_cpu = "cortex-a76,midr=0x411fd050"  # Older versions of QEMU have no Cortex-A55.
    cpu_test = "on_cortex_a55()"
    features = (*_Sdot.features, "+disable-ldp")
    costs = replace(_Sdot.costs, weight=1, pixel=0.3)
    load_bytes = 8


class Dotprod(_Sdot):
    name = "dotprod"
    cpu_test = "getauxval(AT_HWCAP) >> 20 & 1"
    core = "neoverse-n1"
    in_order_variant: _Sdot | None = DotprodInOrder()

    def start(self, biases: Pointer, lanes: int) -> Value:
        """Each sum loads its own bias, since a copy of a register would take a vector pipe."""
        return biases.reload("int32", lanes)
