"""Which input positions each output position of a `Resize` reads, along one axis."""

import numpy as np
from numpy.typing import NDArray

from ldrdeploy.graph.ops import Resize


def nearest_indices(resize: Resize, length: int, new_length: int) -> NDArray[np.int64]:
    """output[i] = input[indices[i]]."""
    positions = _positions(resize, length, new_length)
    rounded = {
        "floor": np.floor(positions),
        "ceil": np.ceil(positions),
        "round_prefer_floor": np.ceil(positions - 0.5),
        "round_prefer_ceil": np.floor(positions + 0.5),
    }[resize.rounding]
    return rounded.clip(0, length - 1).astype(np.int64)


def taps(
    resize: Resize, length: int, new_length: int
) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.float32]]:
    """output[i] = input[first[i]] + (input[second[i]] - input[first[i]]) * fraction[i]."""
    if resize.mode == "nearest":
        indices = nearest_indices(resize, length, new_length)
        return indices, indices, np.zeros(new_length, np.float32)
    positions = _positions(resize, length, new_length).clip(0, length - 1)
    first = positions.astype(np.int64)
    return first, np.minimum(first + 1, length - 1), (positions - first).astype(np.float32)


def _positions(resize: Resize, length: int, new_length: int) -> NDArray[np.float64]:
    steps = np.arange(new_length)
    if resize.coordinates == "half_pixel":
        return (steps + 0.5) * length / new_length - 0.5
    if resize.coordinates == "align_corners":
        return steps * (length - 1) / max(new_length - 1, 1)
    return steps * length / new_length
