"""What running a model gives, and how it was obtained."""

from collections.abc import Mapping
from typing import Literal, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

Provenance = Literal["device", "host", "emulated", "simulated"]
Outputs = dict[str, NDArray[np.float32]]
"""One frame's results by public name: `corners` (8,), `scores` (n,) or `mask` (height, width)."""
Shapes = Mapping[str, tuple[int, ...]]
"""The shape of each output, in the order in which an artifact returns them."""


class Runner(Protocol):
    """A saved artifact, loaded on this host."""

    provenance: Provenance
    reentrant: bool
    """Whether several threads may call it at once."""

    @property
    def engine(self) -> str: ...

    def __call__(self, rgb: NDArray[np.uint8]) -> Outputs:
        """Run one (height, width, 3) frame."""


@runtime_checkable
class CameraRunner(Runner, Protocol):
    """An artifact that also takes whole camera frames, and resizes them itself."""

    def run_frame(self, rgb: NDArray[np.uint8], refine: bool = False) -> Outputs:
        """Run an upright frame of any size, which reaches the artifact as a camera's NV21.

        With `refine`, any model gives `corners`, and `present` says whether it found a document.
        """
