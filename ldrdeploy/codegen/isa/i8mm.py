"""The matrix extension of arm64, whose smmla multiplies a 2x8 by an 8x2 matrix of int8."""

from collections.abc import Sequence
from typing import cast

from ldrdeploy.codegen.isa.dotprod import Dotprod
from ldrdeploy.codegen.layout import CELL
from ldrdeploy.codegen.tiles import PixelTile, Spot, Sums, Term, Tile
from ldrdeploy.codegen.tir import Pointer, Value, shuffle


class I8mm(Dotprod):
    name = "i8mm"
    qemu_cpu = "max"
    cpu_test = "cpu_has_dotprod() && getauxval(AT_HWCAP2) >> 13 & 1"
    features = ("+neon", "+dotprod", "+i8mm")

    def matrix(self, total: Value, activations: Value, weights: Value) -> Value:
        """Add two pixels' eight activations times two channels' eight weights to a 2x2 sum."""
        operands = total, activations, weights
        return total.builder.intrinsic("aarch64.neon.smmla", "int32", 4, *operands)

    def tiles(self, channels: int, split: bool) -> list[type[Tile]]:
        return [PixelTile, MatrixTile]


class MatrixTile(Tile):
    """A register holds two pixels by two channels, and takes two terms at a time."""

    @property
    def registers(self) -> int:
        return self._pairs * (2 * self.quads + 1) + 8

    def cycles(self, terms: int, weights_stay: bool) -> float:
        costs, sums = self.isa.costs, 2 * self._pairs * self.quads
        fetching = 2 * self.quads * costs.weight + self.pixels * 2 * costs.pixel
        zipping = self._pairs + 2 * self.quads
        return -(-terms // 2) * (max(sums, costs.chains) * costs.dot + fetching + zipping) + sums

    def begin(self, bias: Pointer) -> list[Value]:
        pairs = [(bias + 4 * at).load("int32", 2).tiled(4) for at in range(0, self.channels, 2)]
        return pairs * self._pairs

    def add(self, state: list[Value], terms: Sequence[Term]) -> list[Value]:
        sums = list(state)
        for first in range(0, len(terms), 2):
            batch = terms[first : first + 2]
            words = [
                self._zip([t.pixels(p - p % CELL, CELL) for t in batch], p) for p in self._firsts
            ]
            for channel in range(0, self.channels, 2):
                quads = [t.weights(channel - channel % CELL, CELL).view("int32") for t in batch]
                factors = self._zip(quads, channel)
                for pair, activations in enumerate(words):
                    at = (pair * self.channels + channel) // 2
                    sums[at] = cast(I8mm, self.isa).matrix(sums[at], activations, factors)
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

    @staticmethod
    def _zip(terms: list[Value], first: int) -> Value:
        """Arrange two neighbouring lanes of two terms as a 2x8 matrix. A missing term is 0."""
        lane = first % CELL
        both = [*terms, terms[0].like(0)][:2]
        return shuffle(both, [lane, lane + 4, lane + 1, lane + 5]).view("int8")
