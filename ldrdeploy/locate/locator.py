"""A model or a release, ready to take frames of any size."""

import os
import threading
import warnings
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from ldrdeploy.codegen.library.camera import FrameRunner
from ldrdeploy.core.document import Document
from ldrdeploy.core.errors import InputError
from ldrdeploy.data.images import as_rgb, read_image
from ldrdeploy.data.resize import resize as resize_image
from ldrdeploy.geometry import Size
from ldrdeploy.scoring.predictions import read_document
from ldrdeploy.targets import get_target

if TYPE_CHECKING:
    from ldrdeploy.core.outputs import Runner
    from ldrdeploy.graph import Graph
    from ldrdeploy.importer.options import ModelOptions

ROTATIONS = (0, 90, 180, 270)
_KERNEL_SIDE = 32768

AnyImage = NDArray[np.uint8] | Image.Image | os.PathLike[str] | str


class Locator:
    """Call it with a frame. Several threads may do so at once."""

    def __init__(
        self,
        runner: "Runner",
        size: Size,
        class_heads: Sequence[int],
        resize: str = "bilinear",
    ) -> None:
        self.runner = runner
        self.size = size
        self.class_heads = tuple(class_heads)
        self.resize = resize
        self._running = nullcontext() if getattr(runner, "reentrant", False) else threading.Lock()

    def __call__(self, image: AnyImage, rotation: int = 0) -> Document:
        """Find the document in a file, a Pillow image, or a uint8 array of RGB, RGBA or grey.

        `rotation` is the clockwise turn, in degrees, that makes the frame upright, as a camera
        reports it. The corners are in the pixels of the frame as it was given.
        """
        if rotation not in ROTATIONS:
            raise InputError(f"The rotation is {rotation}; it can be 0, 90, 180 or 270.")
        frame, turns = _pixels(image), int(rotation) // 90
        small = self._prepare(frame, turns)
        with self._running:
            outputs = {name: np.array(tensor) for name, tensor in self.runner(small).items()}
        found = read_document(outputs, self.class_heads)
        corners, mask = found.corners, found.mask
        for _ in range(turns):
            corners = np.stack([corners[:, 1], 1 - corners[:, 0]], -1)
        return Document(
            corners * frame.shape[1::-1],
            found.scores,
            self.class_heads,
            None if mask is None else np.rot90(mask, turns),
        )

    def _prepare(self, frame: NDArray[np.uint8], turns: int) -> NDArray[np.uint8]:
        """A TVM library that was built for this resize method gives the same bytes, sooner."""
        runner = self.runner
        if (
            isinstance(runner, FrameRunner)
            and runner.resize_method == self.resize
            and max(frame.shape) <= _KERNEL_SIDE
        ):
            return runner.resize(frame, 90 * turns)
        return resize_image(np.rot90(frame, -turns), self.size, self.resize)


def load(
    path: Path | str,
    target: str | Sequence[str] = (),
    *,
    options: "ModelOptions | None" = None,
    resize: str | None = None,
) -> Locator:
    """Open a release, or an ONNX model with its `options` and `resize`.

    A release runs the artifact of `target`: by default, or among several, the fastest on a host.
    """
    if not Path(path).is_dir():
        from ldrdeploy.importer import import_model
        from ldrdeploy.importer.options import ModelOptions

        return _in_float(import_model(Path(path), options or ModelOptions()).graph, resize)

    from ldrdeploy.graph.storage import load_graph
    from ldrdeploy.records.release import FLOAT_GRAPH, Release

    release = Release.open(path)
    manifest = release.manifest
    if options or resize:
        raise InputError(f"{path} is a release, whose model flags and --resize are built in.")
    if not manifest.passed:
        warnings.warn(f"{path} has not passed its gates: it is {manifest.word}.", stacklevel=2)
    built = sorted(
        filter(release.files, manifest.targets),
        key=lambda name: get_target(name).DESCRIPTION.speed_rank,
    )
    wanted = [target] if isinstance(target, str) else target
    if not (built or wanted):
        return _in_float(load_graph(release.checked(FLOAT_GRAPH)), manifest.resize)
    chosen = next((name for name in built if name in wanted or not wanted), None)
    if chosen is None:
        raise InputError(f"{path} holds no artifact for {' or '.join(wanted)}.")
    variant = next(iter(manifest.targets[chosen]))
    runner = get_target(chosen).load(release.artifact(chosen), manifest.packaging, variant)
    model = manifest.model
    return Locator(runner, model.size, model.class_heads, manifest.resize)


def _in_float(graph: "Graph", resize: str | None) -> Locator:
    from ldrdeploy.graph.export import FloatRunner

    _, height, width = graph.input.shape
    return Locator(FloatRunner(graph), (width, height), graph.class_heads, resize or "bilinear")


def _pixels(image: AnyImage) -> NDArray[np.uint8]:
    if isinstance(image, str | os.PathLike):
        return read_image(Path(image))
    if isinstance(image, Image.Image):
        return as_rgb(ImageOps.exif_transpose(image))
    frame = np.asarray(image)
    channels = frame.shape[2:]
    if (
        frame.dtype != np.uint8
        or frame.ndim < 2
        or not frame.size
        or channels not in ((), (3,), (4,))
    ):
        raise InputError(
            f"A frame is uint8 (height, width), with 3 or 4 channels last if it has colour. "
            f"This is {frame.dtype} {frame.shape}."
        )
    return frame[..., :3] if channels else np.broadcast_to(frame[..., None], (*frame.shape, 3))
