"""Generated camera frames of documents, with exact labels."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ldrdeploy.sample import plain, varied

EMPTY_SHARE = 0.06
_STYLES = {"plain": plain.draw, "varied": varied.draw}


class Scene(NamedTuple):
    rgb: np.ndarray
    """uint8, (H, W, 3)."""
    corners: np.ndarray | None
    """The document's own top-left, bottom-left, bottom-right and top-right: (4, 2) pixels."""
    document_class: int
    """0 for no document, otherwise 1."""


def scene(rng: Generator, style: str = "plain") -> Scene:
    """Draw one frame. The same state of `rng` gives the same frame."""
    with_document = rng.random() >= EMPTY_SHARE
    rgb, corners = _STYLES[style](rng, with_document)
    return Scene(rgb, corners, int(with_document))
