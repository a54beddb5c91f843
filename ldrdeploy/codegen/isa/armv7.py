"""NEON on 32-bit ARM, which has half as many registers and other names for its intrinsics."""

from ldrdeploy.codegen.isa.contract import InstructionSet, Opcode, Picker, halves
from ldrdeploy.codegen.isa.neon import Neon, NeonPicker
from ldrdeploy.codegen.tir import Pointer, Value, concatenate


class Armv7(Neon):
    name = "armv7"
    qemu_cpu = "cortex-a7"
    cpu_test = "getauxval(AT_HWCAP) >> 12 & 1"
    opcode = Opcode("vmull.s8", words=((0xFFB0_0F50, 0xF280_0C00),))
    registers = 16
    core = "cortex-a7"
    multiply_long = "arm.neon.vmulls"
    saturate = "arm.neon.vqmovns"
    multiply_high = "arm.neon.vqrdmulh"

    def word(self, address: Pointer) -> Value:
        return InstructionSet.word(self, address)

    def add_widened(self, total: Value, pairs: Value) -> Value:
        return total.builder.intrinsic("arm.neon.vpadals", "int32", 4, total, pairs)

    def add_neighbours(self, halves: list[Value]) -> Value:
        call = halves[0].builder.intrinsic
        pairs = ((half.part(0, 4), half.part(4, 4)) for half in halves)
        return concatenate([call("arm.neon.vpadd", "int16", 4, *pair) for pair in pairs])

    def pickers(self) -> tuple[Picker, ...]:
        return (Armv7Picker(),)


class Armv7Picker(NeonPicker):
    isa = Armv7()
    window_bytes = 32
    multiply_long = "arm.neon.vmulls"

    def pairs(self, window: Pointer, offsets: Value) -> tuple[Value, Value]:
        parts = [(window + start).load("uint8", 8) for start in range(0, 32, 8)]
        picked = [
            window.builder.intrinsic("arm.neon.vtbl4", "uint8", 8, *parts, offsets.part(start, 8))
            for start in (0, 8)
        ]
        return halves(concatenate(picked))
