"""Error-compensating rounding of weights (GPTQ: Frantar et al., 2022).

Weights are rounded one column at a time. The columns still to come take up the error as far as
their inputs are correlated with that column's input.
"""

import numpy as np
from numpy.typing import NDArray

from ldrdeploy.quantize.statistics import Floats

_DAMPING = 1e-3
_BLOCK = 64


class Rounder:
    """Rounds weights whose inputs have the given (groups, window, window) covariance."""

    def __init__(self, covariance: Floats) -> None:
        variance = covariance.diagonal(axis1=1, axis2=2)
        # The inputs that vary most go first, while there are most columns to take up their error.
        self._order = np.argsort(-variance.sum(0), kind="stable")
        backwards = self._order[::-1]
        floor = _DAMPING * variance.mean(1) + 1e-6
        damped = covariance + floor[:, None, None] * np.eye(len(backwards))
        factor = np.linalg.cholesky(damped[:, backwards][:, :, backwards])[:, ::-1, ::-1]
        pivots = factor.diagonal(axis1=1, axis2=2)
        self._factor = np.ascontiguousarray(factor)
        self._feedback = factor / pivots[:, None]
        self.noise: Floats = (pivots**2).sum(1) / 12
        """Per group, the variance that rounding adds to an output, in steps squared."""

    def best_of(self, weight: Floats, steps: Floats, limit: int) -> tuple[Floats, NDArray[np.intp]]:
        """Round (groups, outputs, window) weights with each of (count, groups, outputs) steps.

        Returns each row's whole numbers for the step that errs least, and the index of that step.
        """
        wanted = weight[..., self._order] / steps[..., None]
        whole = self._round(wanted, limit)
        best = (np.square((wanted - whole) @ self._factor).sum(3) * steps**2).argmin(0)
        chosen = np.take_along_axis(whole, best[None, ..., None], 0)[0]
        return chosen[..., np.argsort(self._order)], best

    def _round(self, wanted: Floats, limit: int) -> Floats:
        whole, error = np.empty_like(wanted), np.empty_like(wanted)
        for start in range(0, wanted.shape[-1], _BLOCK):
            block = slice(start, start + _BLOCK)
            targets = wanted[..., block] + error[..., :start] @ self._feedback[:, :start, block]
            for column in range(start, start + targets.shape[-1]):
                earlier = slice(start, column)
                carried = error[..., earlier] @ self._feedback[:, earlier, column, None]
                target = targets[..., column - start] + carried[..., 0]
                whole[..., column] = np.rint(target).clip(-limit, limit)
                error[..., column] = wanted[..., column] - whole[..., column]
        return whole
