"""Intervals over frames, where the frames of one clip are not independent of each other."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import betaincinv, stdtrit

from ldrdeploy.records.verdict import Interval

CONFIDENCE = 0.95


@dataclass(frozen=True, eq=False)
class Selection:
    """Some frames of a dataset. The copies of one picture share the weight of one frame.

    Each method takes a value for every frame of the dataset, and reads the selected ones.
    """

    indices: NDArray[np.intp]
    clips: NDArray[np.intp]
    """For each selected frame, the number of its clip, counted from 0 without gaps."""
    weights: NDArray[np.float64]

    @classmethod
    def of(
        cls, clips: ArrayLike, pictures: ArrayLike | None = None, chosen: ArrayLike = True
    ) -> "Selection":
        """`clips` and `pictures` name each frame's clip and picture. `chosen` is a mask."""
        names = np.asarray(clips)
        indices = np.flatnonzero(np.broadcast_to(chosen, names.shape))
        copies = indices if pictures is None else np.asarray(pictures)[indices]
        _, picture, counts = np.unique(copies, return_inverse=True, return_counts=True)
        return cls(indices, np.unique(names[indices], return_inverse=True)[1], 1 / counts[picture])

    def where(self, chosen: NDArray[np.bool_]) -> "Selection":
        """Those of these frames that the mask `chosen` marks, with the weights that they have."""
        kept = chosen[self.indices]
        clips = np.unique(self.clips[kept], return_inverse=True)[1]
        return Selection(self.indices[kept], clips, self.weights[kept])

    @property
    def count(self) -> int:
        """The number of different pictures."""
        return math.ceil(self.weights.sum() - 1e-6)

    @property
    def clip_count(self) -> int:
        return len(self._sizes)

    @property
    def independent(self) -> float:
        """The number of clips, which count as fewer if their lengths are uneven (Kish's rule)."""
        return float(self._sizes.sum() ** 2 / (self._sizes**2).sum())

    def mean(self, values: ArrayLike, confidence: float = CONFIDENCE) -> Interval:
        """The mean, with a two-sided t interval from leaving out one clip at a time (a jackknife).

        One clip gives no interval. Without any frames, the mean is given as 0.
        """
        if not self.count:
            return Interval(value=0)
        sums = np.bincount(self.clips, np.asarray(values, float)[self.indices] * self.weights)
        mean = float(sums.sum() / self._sizes.sum())
        if self.clip_count < 2:
            return Interval(value=mean)
        without_each = (sums.sum() - sums) / (self._sizes.sum() - self._sizes)
        error = np.sqrt((self.clip_count - 1) * np.mean((without_each - mean) ** 2))
        margin = float(stdtrit(max(self.independent - 1, 1), (1 + confidence) / 2) * error)
        return Interval(value=mean, low=mean - margin, high=mean + margin)

    def rate(self, flags: NDArray[np.bool_]) -> Interval | None:
        """The share of frames that are flagged, or None without any frames.

        The interval is Clopper and Pearson's, so it is not empty even where no frame is flagged.
        """
        if not self.count:
            return None
        share = min(self.mean(flags).value, 1.0)
        low, high = self._exact_bounds(share)
        return Interval(value=share, low=low, high=high)

    def quantile(self, values: NDArray[np.float64], share: float) -> Interval | None:
        """The value that `share` of the frames do not exceed, or None without any frames.

        It has no interval where the frames are too few for any of them to lie surely above it.
        """
        if not self.count:
            return None
        levels = [share, *self._exact_bounds(share)]
        value, low, high = np.quantile(
            values[self.indices], levels, weights=self.weights, method="inverted_cdf"
        )
        if share**self.independent > (1 - CONFIDENCE) / 2:
            return Interval(value=value)
        return Interval(value=value, low=low, high=high)

    @property
    def _sizes(self) -> NDArray[np.float64]:
        return np.asarray(np.bincount(self.clips, self.weights), float)

    def _exact_bounds(self, share: float) -> tuple[float, float]:
        flagged, others = share * self.independent, (1 - share) * self.independent
        tail = (1 - CONFIDENCE) / 2
        low = betaincinv(flagged, others + 1, tail) if flagged > 1e-9 else 0.0
        high = betaincinv(flagged + 1, others, 1 - tail) if others > 1e-9 else 1.0
        return float(low), float(high)


def frames_to_decide(measured: Interval, limit: float, frames: int) -> int | None:
    """About how many more frames would bring the interval to one side of `limit`.

    An interval narrows with the square root of the frames. At the ends of its range a rate's
    narrows in proportion to them. None means that no number can be given.
    """
    if measured.low is None or measured.high is None or measured.value == limit:
        return None
    bound = measured.high if limit > measured.value else measured.low
    too_wide = (bound - measured.value) / (limit - measured.value)
    at_an_end = measured.value in (0, 1) and measured.value in (measured.low, measured.high)
    more = frames * (too_wide if at_an_end else too_wide**2) - frames
    return max(1, math.ceil(float(f"{more:.2g}"))) if more < 1e6 else None
