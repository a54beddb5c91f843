"""One of a model's outputs on the probes, and what its values look like."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from ldrdeploy.geometry import Size
from ldrdeploy.importer.probing import PAGES, page_masks
from ldrdeploy.importer.units import as_fractions
from ldrdeploy.importer.views import Array

_LARGEST_PEAK = 0.15
"""The share of a map that a corner's peak may cover. The drawn pages cover twice that."""
_SAME_REGION = 0.8
"""The intersection over union from which a region counts as a drawn page."""


@dataclass(frozen=True, eq=False)
class Part:
    """An output, or a piece that a Concat joins into one."""

    values: Array
    """(probes, channels, height, width): first the drawn pages, then the empty drawings."""
    size: Size
    """The model's input."""
    units: str = "fraction"
    """What `vectors` takes the values to be in."""

    @property
    def is_softmax(self) -> bool:
        return bool(self.values.min() >= 0 and np.allclose(self.values.sum(axis=1), 1, atol=1e-4))

    @property
    def width(self) -> int:
        return self.values.shape[1]

    @property
    def is_map(self) -> bool:
        return self.values.shape[2:] != (1, 1)

    @property
    def vectors(self) -> Array:
        """(pages, width), converted to fractions as if they were coordinates."""
        return as_fractions(self.values[: len(PAGES), :, 0, 0], self.units, self.size)

    @property
    def peaked(self) -> NDArray[np.bool_]:
        """For each channel of a map, whether on most pages only a small part of it is high."""
        maps = self.values[: len(PAGES)]
        low, high = maps.min((0, 2, 3), keepdims=True), maps.max((0, 2, 3), keepdims=True)
        maps = np.where(low < -0.3 * high, expit(maps), maps)
        middle = (maps.min((2, 3), keepdims=True) + maps.max((2, 3), keepdims=True)) / 2
        return np.median((maps >= middle).mean((2, 3)), axis=0) < _LARGEST_PEAK

    @property
    def page_channel(self) -> int | None:
        """The channel that is highest on each drawn page, if one other is highest around it."""
        winners = self.values[: len(PAGES)].argmax(axis=1)
        pages = page_masks(*winners.shape[1:])
        channels = []
        for region in (pages, ~pages):
            channels.append(int(np.bincount(winners[region], minlength=1).argmax()))
            won = winners == channels[-1]
            if ((won & region).sum((1, 2)) <= _SAME_REGION * (won | region).sum((1, 2))).any():
                return None
        return channels[0]
