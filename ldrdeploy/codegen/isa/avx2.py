"""AVX2 does what SSE4.2 does, with vectors that are twice as wide."""

from ldrdeploy.codegen.isa.contract import Picker
from ldrdeploy.codegen.isa.sse4 import Sse4, Sse4Picker


class Avx2(Sse4):
    name = "avx2"
    qemu_cpu = "Haswell"
    cpu_test = "system_saves(0x06) && all_set(cpuid(7, 0).ebx, bit_AVX2)"
    features: tuple[str, ...] = ("+avx2",)
    vector_bytes = 32

    def pickers(self) -> tuple[Picker, ...]:
        return (Avx2Picker(),)


class Avx2Picker(Sse4Picker):
    isa = Avx2()
    window_bytes = 128
    pshufb = "x86.avx2.pshuf.b"
    pmaddwd = "x86.avx2.pmadd.wd"
