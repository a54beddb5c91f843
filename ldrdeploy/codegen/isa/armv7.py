"""NEON on 32-bit ARM, which has half as many registers and other names for its intrinsics."""

from ldrdeploy.codegen.isa.contract import Opcode, Picker, halves
from ldrdeploy.codegen.isa.neon import Neon, NeonPicker
from ldrdeploy.codegen.tir import Pointer, Value, concatenate


class Armv7(Neon):
    name = "armv7"
    qemu_cpu = "cortex-a7"
    cpu_test = "getauxval(AT_HWCAP) >> 12 & 1"
    opcode = Opcode("vmull.s8", words=((0xFFB0_0F50, 0xF280_0C00),))
    registers = 16
    add_pairs = "arm.neon.vpaddls"
    saturate = "arm.neon.vqmovns"
    multiply_high = "arm.neon.vqrdmulh"

    def _add_neighbours(self, halves: list[Value]) -> Value:
        call = halves[0].builder.intrinsic
        pairs = ((half.part(0, 2), half.part(2, 2)) for half in halves)
        return concatenate([call("arm.neon.vpadd", "int32", 2, *pair) for pair in pairs])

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
