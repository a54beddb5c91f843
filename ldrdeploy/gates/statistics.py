"""Intervals for means over frames, where frames of one clip are not independent."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from ldrdeploy.gates.verdict import Interval

CONFIDENCE = 0.95


def mean_over_clips(
    values: ArrayLike, clips: ArrayLike, confidence: float = CONFIDENCE
) -> Interval:
    """The mean over frames, with a two-sided t interval from leaving out one clip at a time.

    Clips of uneven length count as fewer (Kish's effective number). One clip gives no interval.
    """
    numbers = np.asarray(values, float)
    _, clip, sizes = np.unique(np.asarray(clips), return_inverse=True, return_counts=True)
    mean, count = float(numbers.mean()), len(sizes)
    if count < 2:
        return Interval(value=mean)
    without_each = (numbers.sum() - np.bincount(clip, numbers)) / (len(numbers) - sizes)
    error = np.sqrt((count - 1) * np.mean((without_each - mean) ** 2))
    effective = sizes.sum() ** 2 / (sizes**2).sum()
    margin = float(stdtrit(max(effective - 1, 1), (1 + confidence) / 2) * error)
    return Interval(value=mean, low=mean - margin, high=mean + margin)
