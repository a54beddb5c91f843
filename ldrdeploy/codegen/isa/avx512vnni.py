"""AVX-512 with VNNI. The frame kernels also use VBMI where the CPU has it."""

from collections.abc import Sequence
from functools import reduce

from ldrdeploy.codegen.isa.avx2 import Avx2, Avx2Picker
from ldrdeploy.codegen.isa.avxvnni import AvxVnni
from ldrdeploy.codegen.isa.contract import Costs, Opcode, Picker, halves
from ldrdeploy.codegen.isa.sse4 import Sse4Picker
from ldrdeploy.codegen.tiles import PixelTile, Spot, Start, Sums, Term, Tile
from ldrdeploy.codegen.tir import Pointer, Value, shuffle


class Avx512Vnni(AvxVnni):
    name = "avx512vnni"
    cpu_test = """({ struct leaf leaf = cpuid(7, 0);
        all_set(leaf.ebx, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL)
        && all_set(leaf.ecx, bit_AVX512VNNI) && system_saves(0xE6); })"""
    opcode = Opcode("vpdpbusd", rb"\x62[\x02-\xf2][\x05-\x7d][\x40\x48\x50\x58]\x50")
    features = ("+avx512f", "+avx512bw", "+avx512dq", "+avx512vl", "+avx512vnni")
    vector_bytes = 64
    registers = 32
    costs = Costs(
        dot=0.5, weight=0.2, pixel=0.2, chains=8, depthwise_cells=2, cache_bytes=48 * 1024
    )

    def tiles(self, channels: int) -> list[type[Tile]]:
        return [PixelTile, PairTile] if 2 * channels == self.lanes else [PixelTile]

    def pickers(self) -> tuple[Picker, ...]:
        return VbmiPicker(), Avx2Picker()


class PairTile(Tile):
    """Eight channels fill 16 lanes with two pixels, whose two words are broadcast together.

    activations  | p0 p1 | p0 p1 | p0 p1 | ...
    weights      | c0 c0 | c1 c1 | c2 c2 | ...
    """

    doubles_weights = True

    @property
    def registers(self) -> int:
        return self._pairs * self._copies + 3

    def cycles(self, terms: int, unrolled: bool) -> float:
        costs, pairs = self.isa.costs, self._pairs
        loads = pairs * costs.pixel + (0 if self._keeps_weights(terms, unrolled) else costs.weight)
        dots = max(pairs, costs.chains / self._copies)
        return terms * (dots * costs.dot + loads) + self.cells * costs.dot

    def begin(self, start: Start) -> list[Value]:
        doubled = shuffle([start(0, 8, 1)], [lane // 2 for lane in range(16)])
        return [doubled] * self._pairs + [doubled.like(0)] * (self._pairs * (self._copies - 1))

    def add(self, state: list[Value], terms: Sequence[Term]) -> list[Value]:
        sums = list(state)
        for number, term in enumerate(terms):
            weights = term.weights(0, 16)
            for at, first in enumerate(self._firsts, number % self._copies * self._pairs):
                pair = term.pixels(first, 2).view("int64").broadcast(8).view("int8")
                sums[at] = self.isa.dot(sums[at], pair, weights)
        return sums

    def finish(self, state: list[Value]) -> list[Sums]:
        totals = [reduce(Value.__add__, state[at :: self._pairs]) for at in range(self._pairs)]
        spots = [[Spot(first + n % 2, n // 2) for n in range(16)] for first in self._firsts]
        return [Sums(totals[at : at + 4], spots[at : at + 4]) for at in range(0, self._pairs, 4)]

    @property
    def _copies(self) -> int:
        """With few pairs, even and odd terms get separate sums, to hide the latency."""
        return 2 if self._pairs < self.isa.costs.chains else 1


class _Avx512Vbmi(Avx2):
    name = "avx512vbmi"
    vector_bytes = 64
    features = (*Avx512Vnni.features, "+avx512vbmi")


class VbmiPicker(Sse4Picker):
    isa = _Avx512Vbmi()
    window_bytes = 128
    condition = "cpu_has_vbmi"
    pmaddwd = "x86.avx512.pmaddw.d.512"

    def pairs(self, window: Pointer, offsets: Value) -> tuple[Value, Value]:
        operands = window.load("uint8", 64), offsets, (window + 64).load("uint8", 64)
        return halves(
            window.builder.intrinsic("x86.avx512.vpermi2var.qi.512", "uint8", 64, *operands)
        )
