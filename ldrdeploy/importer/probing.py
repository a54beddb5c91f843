"""Runs the source model on six drawn images, the *probes*.

The results show what each output means, and are the reference that the imported graph must match.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ldrdeploy.core.errors import ModelError
from ldrdeploy.graph import Graph
from ldrdeploy.graph.export import FloatRunner, open_session
from ldrdeploy.importer.reading import first_line
from ldrdeploy.importer.source_model import SourceModel
from ldrdeploy.importer.translate import as_output
from ldrdeploy.importer.views import Array

TOLERANCE = 5e-4
"""The largest difference allowed from the source model.

It is relative to the output's largest value, or absolute if that is under 1. Rounding alone seldom
gives more than 1e-5.
"""

PAGES = (
    ((0.22, 0.15), (0.17, 0.86), (0.80, 0.82), (0.74, 0.19)),
    ((0.35, 0.22), (0.14, 0.66), (0.66, 0.88), (0.86, 0.38)),
    ((0.15, 0.30), (0.24, 0.78), (0.88, 0.69), (0.77, 0.24)),
)
"""The corners of the drawn pages, in fractions."""
_EMPTY_LEVELS = (20, 110, 215)


class Expected(NamedTuple):
    """The values that an output must have on the probes.

    `read` is applied to the actual output first, to put it on the same scale as `values`.
    """

    values: Array
    read: Callable[[Array], Array] = np.asarray


def page_masks(height: int, width: int) -> NDArray[np.bool_]:
    """Where each of `PAGES` lies."""
    y, x = np.arange(height)[:, None] / height, np.arange(width) / width
    masks = np.ones((len(PAGES), height, width), bool)
    for inside, page in zip(masks, PAGES, strict=True):
        for (x0, y0), (x1, y1) in zip(page, page[1:] + page[:1], strict=True):
            inside &= (x1 - x0) * (y - y0) < (y1 - y0) * (x - x0)
    return masks


def probe_images(height: int, width: int) -> list[NDArray[np.uint8]]:
    """Three pale pages on dark, noisy backgrounds, then a dark, a grey and a pale empty image."""
    random = np.random.default_rng(0)

    def with_grain(colours: Array | int) -> NDArray[np.uint8]:
        return (colours + random.integers(0, 24, (height, width, 3))).astype(np.uint8)

    images = []
    for inside in page_masks(height, width):
        ground, paper = random.integers(10, 110, 3), random.integers(195, 230, 3)
        images.append(with_grain(np.where(inside[..., None], paper, ground)))
    return images + [with_grain(level) for level in _EMPTY_LEVELS]


def run_source(source: SourceModel, inputs: Sequence[Array]) -> list[Array]:
    """Each output as (probes, channels, height, width), for normalised (C, H, W) inputs."""
    order = (0, 1, 2) if source.layout == "NCHW" else (1, 2, 0)
    batches = [planes.transpose(order)[None] for planes in inputs]
    name = source.model.graph.input[0].name
    try:
        session = open_session(source.model, optimize=False)
        results = [
            session.run(None, {name: b.round().astype(np.uint8) if source.takes_bytes else b})
            for b in batches
        ]
    except Exception as error:  # ONNX Runtime's errors have no common base.
        raise ModelError(f"ONNX Runtime cannot run it: {first_line(error)}") from error
    outputs = [np.stack([as_output(a) for a in arrays]) for arrays in zip(*results, strict=True)]
    if not all(np.isfinite(output).all() for output in outputs):
        raise ModelError("it gives NaN or infinity on a plain image. Check --normalize.")
    return outputs


def check_outputs(
    graph: Graph, images: Sequence[NDArray[np.uint8]], expected: Mapping[str, Expected]
) -> float:
    """The largest difference from the source model, measured as `TOLERANCE` is.

    Only the probes with a page are compared. On an empty image, rounding errors alone can move a
    model's corners a long way.
    """
    results = list(map(FloatRunner(graph), images[: len(PAGES)]))
    largest = 0.0
    for public, (values, read) in expected.items():
        wanted = values[: len(PAGES)]
        actual = read(np.stack([result[public] for result in results]).reshape(wanted.shape))
        difference = float(np.abs(actual - wanted).max() / max(np.abs(wanted).max(), 1))
        if not difference <= TOLERANCE:
            raise ModelError(
                f"after simplifying and pruning, its {public} differ from the source model's by "
                f"{difference:.2g}, which is more than rounding. Check --normalize; if that is "
                "right, this is a fault in ldrdeploy."
            )
        largest = max(largest, difference)
    return largest
