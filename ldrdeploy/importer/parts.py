"""One output of a model on the probe images, with the measures that help to recognise it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ldrdeploy.geometry import Size
from ldrdeploy.importer.probing import PAGES, page_masks
from ldrdeploy.importer.scales import sigmoid
from ldrdeploy.importer.units import as_fractions
from ldrdeploy.importer.views import Array

_LARGEST_PEAK = 0.15
"""The largest share of a map that a corner's peak may cover. A drawn page covers twice as much."""


@dataclass(frozen=True, eq=False)
class Part:
    """An output, or a piece that a Concat joins into one."""

    values: Array
    """(probes, channels, height, width): first the drawn pages, then the empty drawings."""
    size: Size
    """The width and height of the model's input."""
    units: str = "fraction"
    """The units in which `vectors` assumes the values to be."""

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
    def coverage(self) -> Array:
        """For each channel of a map, the share of it that is high, on the median page."""
        return np.median(self._high_cells.mean((2, 3)), axis=0)

    @property
    def centres(self) -> Array:
        """(pages, channels, 2): the middle of each map's high cells, in fractions."""
        high = self._high_cells
        y, x = (np.indices(high.shape[2:]) + 0.5) / np.reshape(high.shape[2:], (2, 1, 1))
        return np.stack([(high * axis).sum((2, 3)) / high.sum((2, 3)) for axis in (x, y)], -1)

    @property
    def peaked(self) -> NDArray[np.bool_]:
        """For each channel of a map, whether a page makes a small part of it rise."""
        on_pages, on_empty = np.split(self._heights.max((2, 3)), [len(PAGES)])
        rises = on_pages.max(axis=0) > 2 * np.median(on_empty, axis=0)
        return rises & (self.coverage < _LARGEST_PEAK)

    @property
    def page_channel(self) -> int | None:
        """The channel that wins inside the drawn pages, provided that one other wins around them.

        The drawn pages are blank, so a trained segmenter may mark only a part of each.
        """
        winners = self.values[: len(PAGES)].argmax(axis=1)
        pages = page_masks(*winners.shape[1:])
        inside, outside = (
            np.bincount(winners[region], minlength=self.width) / max(region.sum(), 1)
            for region in (pages, ~pages)
        )
        channel = int((inside - outside).argmax())
        marks_pages = inside[channel] > max(0.2, 10 * outside[channel])
        return channel if marks_pages and outside.max() > 0.9 else None

    @property
    def _high_cells(self) -> NDArray[np.bool_]:
        maps = self._heights[: len(PAGES)]
        return maps >= maps.max((2, 3), keepdims=True) / 2

    @property
    def _heights(self) -> Array:
        """Each map minus its lowest value.

        A sigmoid is applied first if the map looks like logits.
        """
        low, high = (end(self.values, (0, 2, 3), keepdims=True) for end in (np.min, np.max))
        maps = np.where(low < -0.3 * high, sigmoid(self.values), self.values)
        return maps - maps.min((2, 3), keepdims=True)
