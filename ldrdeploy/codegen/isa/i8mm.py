"""The matrix extension of arm64, whose smmla multiplies a 2x8 by an 8x2 matrix of int8."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

from ldrdeploy.codegen.isa.dotprod import Dotprod
from ldrdeploy.codegen.layout import CELL
from ldrdeploy.codegen.tiles import PixelTile, Spot, Start, Sums, Term, Tile
from ldrdeploy.codegen.tir import Value, interleave


class I8mm(Dotprod):
    name = "i8mm"
    qemu_cpu = "max"
    cpu_test = "cpu_has_dotprod() && getauxval(AT_HWCAP2) >> 13 & 1"
    features = ("+neon", "+dotprod", "+i8mm", "+disable-ldp")
    core = "cortex-a510"
    costs = replace(Dotprod.costs, weight=0.7, pixel=0.2, depthwise_cells=3)
    in_order_variant = None

    def matrix(self, total: Value, activations: Value, weights: Value) -> Value:
        """Add two pixels' eight activations times two channels' eight weights to a 2x2 sum."""
        operands = total, activations, weights
        return total.builder.intrinsic("aarch64.neon.smmla", "int32", 4, *operands)

    def tiles(self, channels: int) -> list[type[Tile]]:
        return [PixelTile, MatrixTile]


class MatrixTile(Tile):
    """A register holds two pixels by two channels, and takes two terms at a time.

    Two cells are zipped into two matrices of activations. The weights come ready paired.

        term 0   | p0 p1 p2 p3 |                                      sums
        term 1   | p0 p1 p2 p3 |   ->   | p0 p0 p1 p1 | p2 p2 p3 p3 |   ->   | p0 p0 p1 p1 |
        weights                         | c0 c0 c1 c1 |                        c0 c1 c0 c1
    """

    pairs_terms = True

    @property
    def registers(self) -> int:
        return self._pairs * (2 * self.quads + 1) + 6

    def cycles(self, terms: int, unrolled: bool) -> float:
        costs, sums = self.isa.costs, 2 * self._pairs * self.quads
        fetching = 2 * self.quads * costs.weight + self.pixels * 2 * costs.pixel
        if unrolled and self.registers + (terms + 1) * self.quads - 2 <= self.isa.registers:
            fetching -= 2 * self.quads * costs.weight
        multiplying = max(sums, costs.chains) * costs.dot
        return -(-terms // 2) * (multiplying + fetching + self._pairs) + sums / 4

    def begin(self, start: Start) -> list[Value]:
        return [start(at, 2, 2) for _ in self._firsts for at in range(0, self.channels, 2)]

    def add(self, state: list[Value], terms: Sequence[Term]) -> list[Value]:
        isa, sums = cast(I8mm, self.isa), list(state)
        for both in zip(terms[::2], terms[1::2], strict=True):
            cells = [[term.pixels(p - p % CELL, CELL) for term in both] for p in self._firsts]
            words = [interleave(*cell)[n % 2].view("int8") for n, cell in enumerate(cells)]
            for channel in range(0, self.channels, 2):
                weights = both[0].paired_weights(channel)
                for pair, activations in enumerate(words):
                    at = (pair * self.channels + channel) // 2
                    sums[at] = isa.matrix(sums[at], activations, weights)
        return sums

    def finish(self, state: list[Value]) -> list[Sums]:
        def cell(pixel: int, channel: int) -> Sums:
            firsts = self._firsts[pixel // 2 : pixel // 2 + 2]
            corners = [(p, c) for p in firsts for c in (channel, channel + 2)]
            return Sums(
                [state[(p // 2 * self.channels + c) // 2] for p, c in corners],
                [[Spot(p + n // 2, c + n % 2) for n in range(4)] for p, c in corners],
            )

        return [cell(p, c) for p in range(0, self.pixels, CELL) for c, _ in self.vectors]
