"""What a model's answer says: its corners, and the class that each head chooses.

Scoring reads answers with this. Users get the subclass in ldrdeploy/locate, which calls the core.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ldrdeploy.geometry import Points


@dataclass(frozen=True, eq=False)
class Document:
    """One frame's result. Where `present` is false, the corners mean nothing."""

    corners: Points
    """(4, 2): the document's own tl, bl, br, tr in the frame's pixels, possibly outside it."""
    scores: Sequence[float] = ()
    """The logits of all class heads, one head after the other."""
    class_heads: Sequence[int] = ()
    """The number of logits in each head."""
    mask: NDArray[np.float32] | None = None
    """A mask model's probabilities, at the model's size. The corners are fitted to them."""

    @classmethod
    def of(cls, outputs: Mapping[str, NDArray[Any]], class_heads: Sequence[int]) -> Self:
        """Read a corner model's raw outputs. The corners stay in fractions of the frame."""
        scores = tuple(map(float, outputs.get("scores", ())))
        return cls(outputs["corners"].reshape(4, 2).astype(float), scores, class_heads)

    @property
    def classes(self) -> list[int]:
        """The class that each head chooses. Among equal scores, the first wins."""
        return [int(logits.argmax()) for logits in self._heads()]

    @property
    def class_index(self) -> int:
        """The first head's choice: 0 is "no document". Without a head, 1 if there are corners."""
        return self.classes[0] if self.class_heads else int(not np.isnan(self.corners).all())

    @property
    def present(self) -> bool:
        return self.class_index != 0

    def _heads(self) -> list[NDArray[np.float64]]:
        """Split the scores into heads. A head of one logit z stands for the pair (0, z)."""
        heads = np.split(np.asarray(self.scores, float), np.cumsum(self.class_heads, dtype=int))
        return [np.append(0.0, head) if len(head) == 1 else head for head in heads[:-1]]
