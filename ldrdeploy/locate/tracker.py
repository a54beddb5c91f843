"""Following a document through a video, with the core's tracker."""

import math
from dataclasses import replace

import numpy as np

from ldrdeploy.codegen.library.camera import Found
from ldrdeploy.codegen.library.core import load_core, new_tracker
from ldrdeploy.core.errors import InputError
from ldrdeploy.locate.document import Document


class Tracker:
    """Call it with each frame's document, in order. Each video needs one of its own."""

    def __init__(self) -> None:
        self._state = new_tracker()

    def __call__(self, document: Document, seconds: float) -> Document:
        """The smoothed document, which stays present over a lost frame and says if it is `steady`.

        `seconds` is the frame's timestamp, from any starting point.
        """
        if not math.isfinite(seconds):
            raise InputError(f"A frame's timestamp is a finite number of seconds, not {seconds}.")
        found = Found(
            tuple(np.ravel(document.corners)),
            tuple(document.certainty),
            document.confidence,
            document.present,
            document.class_index,
        )
        steady = load_core().track(self._state, seconds, found)
        class_index = found.class_index if found.present else 0
        agrees = class_index == document.class_index
        return replace(
            document,
            corners=np.reshape(found.corners, (4, 2)).astype(float),
            certainty=tuple(found.certainty),
            steady=steady,
            tracked_class=document.tracked_class if agrees else (class_index, found.confidence),
        )

    def reset(self) -> None:
        """Forget the document, as at the start of another video."""
        self._state = new_tracker()
