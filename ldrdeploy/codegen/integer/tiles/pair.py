"""A tile for the last eight channels on AVX-512."""

from collections.abc import Sequence
from functools import reduce

from ldrdeploy.codegen.integer.sums import Spot, Sums
from ldrdeploy.codegen.integer.tiles.contract import Term, Tile
from ldrdeploy.codegen.tir import Pointer, Value, shuffle


class PairTile(Tile):
    """Eight channels fill 16 lanes with two pixels, whose two words are broadcast together.

    activations  | p0 p1 | p0 p1 | p0 p1 | ...
    weights      | c0 c0 | c1 c1 | c2 c2 | ...
    """

    @property
    def registers(self) -> int:
        return self._pairs * self._copies + 3

    def cycles(self, terms: int, weights_stay: bool) -> float:
        costs, pairs = self.isa.costs, self._pairs
        loads = pairs * costs.pixel + (0 if weights_stay else costs.weight)
        dots = max(pairs, costs.chains / self._copies)
        return terms * (dots * costs.dot + loads) + self.cells * costs.dot

    def begin(self, bias: Pointer) -> list[Value]:
        doubled = shuffle([bias.load("int32", 8)], [lane // 2 for lane in range(16)])
        return [doubled] * self._pairs + [doubled.like(0)] * (self._pairs * (self._copies - 1))

    def add(self, state: list[Value], terms: Sequence[Term]) -> list[Value]:
        sums = list(state)
        for number, term in enumerate(terms):
            weights = term.weights(0, 16)
            for at, first in enumerate(self._firsts, number % self._copies * self._pairs):
                pair = term.pixels(first, 2).view("int64").broadcast(8).view("int8")
                (sums[at],) = self.isa.dot([sums[at]], [(pair, weights)])
        return sums

    def finish(self, state: list[Value]) -> list[Sums]:
        totals = [reduce(Value.__add__, state[at :: self._pairs]) for at in range(self._pairs)]
        spots = [[Spot(first + n % 2, n // 2) for n in range(16)] for first in self._firsts]
        return [Sums(totals[at : at + 4], spots[at : at + 4]) for at in range(0, self._pairs, 4)]

    @property
    def _copies(self) -> int:
        """Few pairs get a sum each for even and for odd terms, to hide the latency."""
        return 2 if self._pairs < self.isa.costs.chains else 1
