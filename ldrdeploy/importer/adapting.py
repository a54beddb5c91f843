"""Giving a network the interface that all artifacts share: uint8 RGB in, tl, bl, br, tr out."""

import numpy as np
from numpy.typing import NDArray

from ldrdeploy.geometry import CORNER_NAMES
from ldrdeploy.graph import Graph, Shape
from ldrdeploy.importer import passes
from ldrdeploy.importer.channels import dense, select
from ldrdeploy.importer.draft import Draft
from ldrdeploy.importer.options import ModelOptions
from ldrdeploy.importer.views import Array

_LUMA = np.array([[0.299, 0.587, 0.114]])


def adapt(network: Graph, options: ModelOptions) -> Graph:
    """Given:   normalised image -> network -> corners in its own order
    Result:  RGB -> network, with other weights in its first and last layers -> corners
    """
    channels, height, width = network.input.shape
    draft = Draft(Shape(3, height, width))
    outputs = draft.include(network, dense(draft, draft.input, *_normalization(channels, options)))
    if "corners" in outputs:
        outputs["corners"] = select(draft, outputs["corners"], corner_columns(options))
    draft.outputs = {public: node.name for public, node in outputs.items()}
    passes.simplify(draft, passes.ALL)
    return draft.finish(network.class_heads)


def normalized(rgb: NDArray[np.uint8], channels: int, options: ModelOptions) -> Array:
    """What the source model is given for an (H, W, 3) image, as (C, H, W)."""
    mean, std = (np.array(values[:channels]) for values in options.pixel_statistics())
    pixels = rgb @ _LUMA.T if channels == 1 else rgb[..., ::-1] if options.bgr else rgb
    return ((pixels - mean) / std).astype(np.float32).transpose(2, 0, 1)


def corner_columns(options: ModelOptions) -> list[int]:
    """Where the model has each of the eight public values."""
    return [2 * options.corner_order.index(name) + axis for name in CORNER_NAMES for axis in (0, 1)]


def _normalization(channels: int, options: ModelOptions) -> tuple[Array, Array]:
    """`normalized` as a matrix and a bias."""
    mean, std = (np.array(values[:channels]) for values in options.pixel_statistics())
    colours = _LUMA if channels == 1 else np.eye(3)[::-1] if options.bgr else np.eye(3)
    return colours / std[:, None], -mean / std
