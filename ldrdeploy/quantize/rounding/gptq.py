"""Error-compensating rounding of weights (GPTQ: Frantar et al., 2022).

Weights are rounded one column at a time. The columns still to come take up the error as far as
their inputs are correlated with that column's input.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ldrdeploy.graph.int16_sums import Bound, take
from ldrdeploy.quantize.analysis.probe import Floats

MAX_WEIGHT = 127
MAX_PAIR = 128
"""The most that two weights of one sign may add up to, if their products are added in 16 bits."""

_DAMPING = 1e-3
_BLOCK = 64


@dataclass(frozen=True, eq=False)
class WeightLimits:
    largest: int = MAX_WEIGHT
    partners: NDArray[np.intp] | None = None
    """For each column, the one with which it has to stay within `MAX_PAIR`."""
    bounds: tuple[Bound, ...] = ()
    """The groups of weights whose products our own kernels add in 16 bits."""

    def finest_step(self, weight: Floats) -> Floats:
        """The least step with which no weight of a (groups, outputs, window) row is clipped."""
        step = np.abs(weight).max(2) / self.largest
        if self.partners is None:
            return step
        return np.maximum(step, np.abs(weight + weight[..., self.partners]).max(2) / MAX_PAIR)


class Rounder:
    """Rounds weights whose inputs have the given (groups, window, window) covariance."""

    def __init__(self, covariance: Floats, limits: WeightLimits) -> None:
        variance = covariance.diagonal(axis1=1, axis2=2)
        # The inputs that vary most go first, while there are most columns to take up their error.
        self._order = np.argsort(-variance.sum(0), kind="stable")
        self._places = np.argsort(self._order)
        self._limits = limits
        self._groups = [(bound, self._group_of_each(bound)) for bound in limits.bounds]
        backwards = self._order[::-1]
        floor = _DAMPING * variance.mean(1) + 1e-6
        damped = covariance + floor[:, None, None] * np.eye(len(backwards))
        self._factor = np.linalg.cholesky(damped[:, backwards][..., backwards])[
            :, ::-1, ::-1
        ].copy()
        pivots = self._factor.diagonal(axis1=1, axis2=2)
        self._feedback = self._factor / pivots[:, None]
        self.noise: Floats = (pivots**2).sum(1) / 12
        """Per group, the variance that rounding adds to an output, in steps squared."""

    def best_of(self, weight: Floats, steps: Floats) -> tuple[Floats, NDArray[np.intp]]:
        """Round (groups, outputs, window) weights with each of (count, groups, outputs) steps.

        Returns each row's whole numbers for the step that errs least, and the index of that step.
        """
        wanted = weight[..., self._order] / steps[..., None]
        whole = self._round(wanted)
        best = (np.square((wanted - whole) @ self._factor).sum(3) * steps**2).argmin(0)
        return np.take_along_axis(whole, best[None, ..., None], 0)[0][..., self._places], best

    def _group_of_each(self, bound: Bound) -> NDArray[np.intp]:
        """For each column, the members of its group, all numbered in the order of rounding."""
        members = np.where(bound.groups >= 0, self._places[bound.groups], -1)
        groups, _ = np.nonzero(members >= 0)
        return members[groups[np.argsort(members[members >= 0])]]

    def _round(self, wanted: Floats) -> Floats:
        whole, error = np.zeros_like(wanted), np.empty_like(wanted)
        for start in range(0, wanted.shape[-1], _BLOCK):
            block = slice(start, start + _BLOCK)
            targets = wanted[..., block] + error[..., :start] @ self._feedback[:, :start, block]
            for column in range(start, start + targets.shape[-1]):
                earlier = slice(start, column)
                carried = error[..., earlier] @ self._feedback[:, earlier, column, None]
                target = targets[..., column - start] + carried[..., 0]
                whole[..., column] = self._held(np.rint(target), whole, column)
                error[..., column] = wanted[..., column] - whole[..., column]
        return whole

    def _held(self, rounded: Floats, whole: Floats, column: int) -> Floats:
        """Clip a rounded column to its limits. In `whole`, the columns not yet rounded are zero."""
        if (partners := self._limits.partners) is not None:
            other = whole[..., self._places[partners[self._order[column]]]]
            rounded = rounded.clip(-MAX_PAIR - other, MAX_PAIR - other)
        for bound, groups in self._groups:
            rounded = rounded.clip(*bound.room(take(whole, groups[column])))
        return rounded.clip(-self._limits.largest, self._limits.largest)
