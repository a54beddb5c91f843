"""AVX-VNNI, whose vpdpbusd adds four products of uint8 and int8 to each lane."""

from ldrdeploy.codegen.isa.avx2 import Avx2
from ldrdeploy.codegen.isa.contract import Costs
from ldrdeploy.codegen.isa.sse4 import call
from ldrdeploy.codegen.tir import Value


class AvxVnni(Avx2):
    name = "avxvnni"
    qemu_cpu = ""
    cpu_test = "cpu_has_avx2() && cpuid(7, 0).eax >= 1 && all_set(cpuid(7, 1).eax, bit_AVXVNNI)"
    features: tuple[str, ...] = ("+avx2", "+avxvnni")
    has_dot_product = True
    costs = Costs(dot=0.5, weight=0.2, pixel=0.2, chains=8)

    def registers_needed(self, pixels: int, vectors: int, group: int) -> int:
        return pixels * vectors + vectors + 1

    def dot(self, total: Value, activations: Value, weights: Value) -> Value:
        return call("vpdpbusd", "int32", total.lanes, total, activations, weights)
