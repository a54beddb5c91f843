"""How much Jaccard index, or mask IoU, a quantized graph loses on the calibration frames."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ldrdeploy import geometry
from ldrdeploy.data.masks import mask_iou, resize_mask
from ldrdeploy.graph import Graph
from ldrdeploy.quantize.frames import FrameStore
from ldrdeploy.quantize.probe import predict
from ldrdeploy.quantize.statistics import Floats

_FRAMES = 256
_STANDARD_ERRORS = 2.0
"""The gate decides by an interval, so a mean just inside the budget would not pass it."""


class Scorer:
    def __init__(
        self, source: Graph, frames: FrameStore, truths: Sequence[NDArray[Any] | None] | None
    ) -> None:
        self._frames, self._chosen = frames, frames.spread(_FRAMES)
        answers = self._answers(source)
        self._truths = answers if truths is None else [truths[index] for index in self._chosen]
        self._masks = "mask" in source.outputs
        self._float_scores = self._scores(answers)

    def drop(self, graph: Graph) -> tuple[float, float]:
        """The mean loss against the float model, and an upper bound on it."""
        losses = self._float_scores - self._scores(self._answers(graph))
        margin = _STANDARD_ERRORS * losses.std() / np.sqrt(len(losses))
        return float(losses.mean()), float(losses.mean() + margin)

    def _answers(self, graph: Graph) -> list[NDArray[Any] | None]:
        outputs = predict(graph, (self._frames[index] for index in self._chosen))
        if "mask" in outputs:
            return list(outputs["mask"] > 0.5)
        found = _presence(graph, outputs)
        return [
            c.reshape(4, 2) if f else None for c, f in zip(outputs["corners"], found, strict=True)
        ]

    def _scores(self, answers: Sequence[Any]) -> Floats:
        if not self._masks:
            return geometry.jaccard(geometry.stack(self._truths), geometry.stack(answers))
        return np.array(
            [
                mask_iou(
                    np.zeros_like(mask) if truth is None else resize_mask(truth, mask.shape[::-1]),
                    mask,
                )
                for truth, mask in zip(self._truths, answers, strict=True)
            ]
        )


def _presence(graph: Graph, outputs: Mapping[str, Floats]) -> NDArray[np.bool_]:
    if not graph.class_heads:
        return np.ones(len(outputs["corners"]), bool)
    logits = outputs["scores"][:, : graph.class_heads[0]]
    return logits[:, 0] > 0 if logits.shape[1] == 1 else logits.argmax(1) != 0
