"""Detects the units of a model's corners from the probes, and converts corners to fractions."""

from itertools import permutations

import numpy as np

from ldrdeploy.core.errors import ModelError
from ldrdeploy.geometry import Size
from ldrdeploy.importer.options import CORNER_UNITS
from ldrdeploy.importer.probing import PAGES
from ldrdeploy.importer.views import Array

_ORDERS = list(permutations(range(4)))
_NEAR = 0.25
"""Four points count as a drawn page's corners within this mean distance, in fractions.

Any large quadrilateral in the middle of the image is that near, but not if it is read in the wrong
units.
"""
_BEYOND_FRACTIONS = 2.0


def conversion(units: str, size: Size, width: int = 8) -> tuple[Array, Array]:
    """The scale and the offset that convert `width` values (x, y, x, ...) to fractions."""
    factors = {"fraction": 1.0, "pixels": 1 / np.array(size), "symmetric": 0.5}[units]
    return np.resize(factors, width), np.full(width, 0.5 * (units == "symmetric"))


def as_fractions(values: Array, units: str, size: Size) -> Array:
    """Convert an array of shape (probes, values) from `units` to fractions."""
    factors, terms = conversion(units, size, values.shape[1])
    return values * factors + terms


def evident_units(corners: Array, size: Size) -> str | None:
    """The units in which these (probes, 8) values are the drawn pages' corners, if any."""
    distances = {units: _distance(as_fractions(corners, units, size)) for units in CORNER_UNITS}
    best = min(distances, key=distances.__getitem__)
    if distances[best] < _NEAR:
        return best
    # A model that sees no document in the drawings tends to answer with the image's middle.
    in_pixels = as_fractions(corners, "pixels", size)
    centred = abs(in_pixels.mean() - 0.5) < 0.15 and np.abs(in_pixels - 0.5).max() < 0.6
    return "pixels" if centred and corners.mean() > _BEYOND_FRACTIONS else None


def settle_units(corners: Array, size: Size, stated: str | None) -> tuple[str, list[str]]:
    """The units to read the corners in, and notes for the user."""
    evident = evident_units(corners, size)
    if stated:
        doubt = (
            f"--corner-units is {stated}, but on drawn pages the corners look like "
            f"--corner-units {evident}."
        )
        return stated, [] if evident in (None, stated) else [doubt]
    if evident == "fraction":
        return evident, []
    if evident:
        meaning = "are in pixels of the input" if evident == "pixels" else "run from -1 to 1"
        return evident, [f"The model's corners {meaning}, and are converted to fractions."]
    middle = corners.reshape(-1, 2).mean(axis=0)
    if middle.min() > _BEYOND_FRACTIONS and _distance(corners / np.tile(2 * middle, 4)) < _NEAR:
        raise ModelError(
            "its corners seem to run from 0 to about {:.0f} across and {:.0f} down, ".format(
                *2 * middle
            )
            + "which is neither fractions nor the pixels of its {}x{} input. ".format(*size)
            + "Export it with its corners divided by their range, or state --corner-units."
        )
    return "fraction", [
        "The model did not find the drawn pages, so its corners are assumed to be fractions of "
        "the image. If they are not, pass --corner-units."
    ]


def _distance(fractions: Array) -> float:
    """The distance from the drawn pages' corners, in the best order, as a median over probes."""
    points = fractions.reshape(-1, 4, 2)[:, _ORDERS]
    distances = np.linalg.norm(points - np.array(PAGES)[:, None], axis=-1).mean(axis=-1)
    return float(np.median(distances.min(axis=1)))
