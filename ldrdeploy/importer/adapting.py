"""Gives a network the interface of all artifacts: uint8 RGB in, and corners tl, bl, br, tr out."""

import numpy as np
from numpy.typing import NDArray

from ldrdeploy.geometry import CORNER_NAMES, Size
from ldrdeploy.graph import Graph, Shape, ops
from ldrdeploy.importer import heatmaps, passes, units
from ldrdeploy.importer.channels import dense, select
from ldrdeploy.importer.draft import DraftGraph
from ldrdeploy.importer.options import ModelOptions
from ldrdeploy.importer.passes.activations import apply_per_channel
from ldrdeploy.importer.views import Array

_LUMA = np.array([[0.299, 0.587, 0.114]])


def adapt(network: Graph, options: ModelOptions) -> Graph:
    """Fold the user's preprocessing and corner conventions into the first and last layers.

    Given:   normalised image -> network -> corners in its own order and units
    Result:  RGB -> network, with other weights in its first and last layers -> corners
    """
    channels, height, width = network.input.shape
    draft = DraftGraph(Shape(3, height, width))
    outputs = draft.include(network, dense(draft, draft.input, *_normalization(channels, options)))
    if "corners" in outputs:
        corners = select(draft, outputs["corners"], _corner_columns(options))
        factors, terms = units.conversion(options.corner_units or "fraction", (width, height))
        corners = apply_per_channel(draft, ops.Binary("mul"), corners, factors)
        outputs["corners"] = apply_per_channel(draft, ops.Binary("add"), corners, terms)
    if "heatmaps" in outputs:
        outputs["heatmaps"] = select(draft, outputs["heatmaps"], _corner_numbers(options))
    draft.outputs = {public: node.name for public, node in outputs.items()}
    passes.simplify(draft, passes.ALL)
    return draft.finish(network.class_heads)


def with_decoder(graph: Graph, kind: heatmaps.Kind) -> Graph:
    """Append the operators that turn corner heatmaps into coordinates.

    Given:   RGB -> network -> heatmaps, and perhaps the model's own scores
    Result:  RGB -> network -> decoder -> corners, scores

    No rewrite runs on the decoder, because reordering its operations could take values out of the
    range of float16.
    """
    draft = redraft(graph)
    decoded = heatmaps.decode(draft, draft[draft.outputs.pop("heatmaps")], kind)
    draft.outputs = {public: node.name for public, node in decoded.items()} | draft.outputs
    return draft.finish(graph.class_heads or (1,))


def redraft(graph: Graph) -> DraftGraph:
    """An editable copy of a finished graph."""
    draft = DraftGraph(graph.input.shape)
    draft.substitute(draft.input, draft.add(graph.input.op, [], graph.input.shape))
    outputs = draft.include(graph, draft.input)
    draft.outputs = {public: node.name for public, node in outputs.items()}
    return draft


def adapted_values(public: str, values: Array, options: ModelOptions, size: Size) -> Array:
    """Convert a source output's values as `adapt` converts the output.

    Axis 0 is the probe image.
    """
    if public == "corners":
        values = units.as_fractions(values, options.corner_units or "fraction", size)
        return values[:, _corner_columns(options)]
    return values[:, _corner_numbers(options)] if public == "heatmaps" else values


def normalized(rgb: NDArray[np.uint8], channels: int, options: ModelOptions) -> Array:
    """Preprocess an (H, W, 3) image into the (C, H, W) input that the source model expects."""
    mean, std = (np.array(values[:channels]) for values in options.pixel_statistics())
    pixels = rgb @ _LUMA.T if channels == 1 else rgb[..., ::-1] if options.bgr else rgb
    return ((pixels - mean) / std).astype(np.float32).transpose(2, 0, 1)


def _corner_numbers(options: ModelOptions) -> list[int]:
    """The positions of tl, bl, br and tr among the model's corners."""
    return [options.corner_order.index(name) for name in CORNER_NAMES]


def _corner_columns(options: ModelOptions) -> list[int]:
    return [2 * number + axis for number in _corner_numbers(options) for axis in (0, 1)]


def _normalization(channels: int, options: ModelOptions) -> tuple[Array, Array]:
    """The preprocessing of `normalized`, as the matrix and bias of a dense layer."""
    mean, std = (np.array(values[:channels]) for values in options.pixel_statistics())
    colours = _LUMA if channels == 1 else np.eye(3)[::-1] if options.bgr else np.eye(3)
    return colours / std[:, None], -mean / std
