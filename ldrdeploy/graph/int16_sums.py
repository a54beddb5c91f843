"""Which products of a convolution can be added in 16 bits, whatever its input is.

A CPU without a dot-product instruction multiplies bytes into 16-bit lanes, and spends much of its
time widening those to 32 bits. If a group of weights is small enough, the sum of its products fits
16 bits for every input, and is widened only once. The quantizer keeps groups within these bounds,
and the kernels check the weights that they are given. Both take the groups from this module.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ldrdeploy.graph.ops import Conv

WORD = 4
"""Kernels read a filter's inputs in words of four bytes."""
SIGNED_LIMIT = 255
"""With inputs from -128 to 127, the magnitudes of a group's weights may add up to this."""
UNSIGNED_LIMIT = 128
"""With inputs from 0 to 255, its positive weights may add up to this, as may its negative ones."""

GROUP_WORDS = (4, 2, 1)
"""The words that a dense kernel's groups may span, fastest first. Each word adds two products."""

Columns = NDArray[np.intp]
"""Positions in a flattened filter of [input][row][column]. -1 stands for a weight of zero."""


@dataclass(frozen=True, eq=False)
class Bound:
    """The groups of a filter's weights, one in each row of `groups`, whose sums must fit."""

    groups: Columns
    signed: bool
    """Whether the inputs are read as int8, and not as uint8."""

    def usage(self, filters: NDArray[Any]) -> NDArray[np.float64]:
        """For each flattened filter, the share of the limit that its largest group takes."""
        positive, negative = (sizes.sum(-1) for sizes in _by_sign(take(filters, self.groups)))
        if self.signed:
            return (positive + negative).max(-1) / SIGNED_LIMIT
        return np.maximum(positive, negative).max(-1) / UNSIGNED_LIMIT

    def holds(self, weight: NDArray[np.int8]) -> bool:
        """Whether no input can overflow any group of a convolution's integer weights."""
        return bool(self.usage(weight.reshape(len(weight), -1)).max() <= 1)

    def room(self, others: NDArray[Any]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The least and the greatest weight that can join `others` in a group."""
        positive, negative = (sizes.sum(-1) for sizes in _by_sign(others))
        if self.signed:
            return positive + negative - SIGNED_LIMIT, SIGNED_LIMIT - positive - negative
        return negative - UNSIGNED_LIMIT, UNSIGNED_LIMIT - positive


def dense_bound(runs: Columns, words: int, signed: bool) -> Bound:
    """The groups of a filter that is read as `runs`: the same half of `words` words in a row.

    words=1      | a a b b | c c d d | e e f f | g g h h | ...
    words=2      | a a b b | a a b b | c c d d | c c d d | ...

    No group spans two runs, so the last of each run may be shorter.
    """
    halves = _filled(runs, 1, words).reshape(-1, words, 2, WORD // 2)
    return Bound(halves.swapaxes(1, 2).reshape(-1, words * WORD // 2), signed)


def tap_bound(taps: int, count: int) -> Bound:
    """NEON's groups of a depthwise filter: its taps, dealt out in turn to `count` groups."""
    return Bound(_filled(np.arange(taps), 0, count).reshape(-1, count).T, signed=True)


def column_bounds(conv: Conv, columns: int) -> tuple[Bound, ...]:
    """x86's groups of a depthwise filter: two neighbouring rows of `columns` columns.

    The second of two output rows can meet the filter's rows in the other pairing.
    """
    taps = _filled(np.arange(conv.weight[0].size).reshape(conv.kernel), 1, columns)
    bounds = []
    for above in sorted({0, conv.strides[0] % 2}):
        rows = _filled(np.pad(taps, ((above, 0), (0, 0)), constant_values=-1), 0, 2)
        groups = rows.reshape(len(rows) // 2, 2, -1, columns).swapaxes(1, 2)
        bounds.append(Bound(groups.reshape(-1, 2 * columns), signed=False))
    return tuple(bounds)


def tensor_runs(channels: int, kernel: tuple[int, int]) -> Columns:
    """[run][word][4] for a filter that reads a tensor: each tap is a run over the channels."""
    columns = np.arange(channels * kernel[0] * kernel[1]).reshape(channels, -1).T
    return _filled(columns, 1, WORD).reshape(len(columns), -1, WORD)


def image_words(conv: Conv) -> tuple[Columns, Columns]:
    """The words of a filter that reads the RGB image: those read in place, and those collected.

    Neighbouring bytes of a row are read in place. What is left of each row is collected in words
    of its own, so that a 3x3 filter takes seven words and not nine:

        row 0   R G B R | G B R G | B
        row 1   R G B R | G B R G | B    ->   | B B B . |
        row 2   R G B R | G B R G | B
    """
    columns = np.arange(3 * conv.kernel[0] * conv.kernel[1]).reshape(3, *conv.kernel)
    neighbours = 3 * conv.kernel[1] if conv.dilations[1] == 1 else 3
    rows = columns.transpose(1, 2, 0).reshape(-1, neighbours)
    words = _filled(rows, 1, WORD).reshape(-1, WORD)
    in_place = (words >= 0).sum(1) > WORD // 2
    rest = words[~in_place]
    return words[in_place], _filled(rest[rest >= 0], 0, WORD).reshape(-1, WORD)


def image_runs(conv: Conv) -> Columns:
    """[run][word][4] for a filter that reads the image: all its words are one run."""
    return np.concatenate(image_words(conv))[None]


def take(filters: NDArray[Any], columns: Columns) -> NDArray[Any]:
    """The weights at `columns` of each flattened filter."""
    return filters[..., columns] * (columns >= 0)


def _by_sign(weights: NDArray[Any]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    return np.maximum(weights, 0.0), -np.minimum(weights, 0.0)


def _filled(columns: Columns, axis: int, multiple: int) -> Columns:
    widths = [(0, 0)] * columns.ndim
    widths[axis] = (0, -columns.shape[axis] % multiple)
    return np.pad(columns, widths, constant_values=-1)
