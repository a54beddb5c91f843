"""A model or a release, ready to take frames of any size."""

import threading
import warnings
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ldrdeploy.codegen.library.camera import FrameRunner
from ldrdeploy.codegen.library.core import Core, core_for, load_core
from ldrdeploy.core.errors import InputError
from ldrdeploy.geometry import Size
from ldrdeploy.locate.document import Document
from ldrdeploy.locate.images import AnyImage, as_frame, read_pixels
from ldrdeploy.targets import get_target

if TYPE_CHECKING:
    from ldrdeploy.core.outputs import Runner
    from ldrdeploy.graph import Graph
    from ldrdeploy.importer.options import ModelOptions

ROTATIONS = (0, 90, 180, 270)


class Locator:
    """Call it with a frame. Several threads may do so at once."""

    def __init__(
        self,
        runner: "Runner",
        size: Size,
        class_heads: Sequence[int],
        resize: str = "bilinear",
        refine: bool = True,
    ) -> None:
        self.runner = runner
        self.size = size[0], size[1]
        self.class_heads = tuple(class_heads)
        self.resize = resize
        self.refine = refine
        """Whether calls refine the corners unless they say otherwise."""
        self._running = nullcontext() if getattr(runner, "reentrant", False) else threading.Lock()
        self._shipped_core = None
        if isinstance(runner, FrameRunner) and runner.has_core and runner.resize_method == resize:
            self._shipped_core = Core(runner.library, runner.prefix, (runner.width, runner.height))

    def __call__(
        self, image: AnyImage, rotation: int = 0, *, refine: bool | None = None
    ) -> Document:
        """Find the document in a file, a Pillow image, or a uint8 array of RGB, RGBA or grey.

        `rotation` is the clockwise turn, in degrees, that makes the frame upright, as a camera
        reports it. The corners are in the pixels of the frame as it was given. `refine` says
        whether to move them onto the frame's own edges, and overrides the locator's default.
        """
        if rotation not in ROTATIONS:
            raise InputError(f"The rotation is {rotation}; it can be 0, 90, 180 or 270.")
        pixels = read_pixels(image)
        frame, scale = as_frame(pixels, int(rotation))
        core = self._shipped_core or load_core(self.size, self.class_heads, resize=self.resize)
        small = core.prepare(frame)
        with self._running:
            outputs = {name: np.array(tensor) for name, tensor in self.runner(small).items()}
        core = self._shipped_core or core_for(outputs, self.size, self.class_heads, self.resize)
        found = core.finish(frame, outputs, bool(self.refine if refine is None else refine))
        corners, mask = np.reshape(found.corners, (4, 2)) * scale, outputs.get("mask")
        if mask is not None and not found.present:
            corners[:] = np.nan
        return Document(
            corners,
            tuple(map(float, outputs.get("scores", ()))),
            self.class_heads,
            None if mask is None else np.rot90(mask, frame.rotation // 90),
            certainty=tuple(found.certainty),
            frame_size=(pixels.shape[1], pixels.shape[0]),
        )


def load(
    path: Path | str,
    target: str | Sequence[str] = (),
    *,
    options: "ModelOptions | None" = None,
    resize: str | None = None,
    refine: bool | None = None,
) -> Locator:
    """Open a release, or an ONNX model with its `options` and `resize`.

    A release runs the artifact of `target`: by default, or among several, the fastest on a host.
    Unless `refine` says otherwise, a release refines corners if its packages do, and a model does.
    """
    if not Path(path).is_dir():
        from ldrdeploy.importer import import_model
        from ldrdeploy.importer.options import ModelOptions

        graph = import_model(Path(path), options or ModelOptions()).graph
        return _in_float(graph, resize, True if refine is None else refine)

    from ldrdeploy.graph.storage import load_graph
    from ldrdeploy.records.release import FLOAT_GRAPH, Release

    release = Release.open(path)
    manifest = release.manifest
    if options or resize:
        raise InputError(f"{path} is a release, whose model flags and --resize are built in.")
    if not manifest.passed:
        warnings.warn(f"{path} has not passed its gates: it is {manifest.word}.", stacklevel=2)
    if refine is None:
        refine = manifest.packaging.refine
    built = sorted(
        filter(release.files, manifest.targets),
        key=lambda name: get_target(name).DESCRIPTION.speed_rank,
    )
    wanted = [target] if isinstance(target, str) else target
    if not (built or wanted):
        return _in_float(load_graph(release.checked(FLOAT_GRAPH)), manifest.resize, refine)
    chosen = next((name for name in built if name in wanted or not wanted), None)
    if chosen is None:
        raise InputError(f"{path} holds no artifact for {' or '.join(wanted)}.")
    variant = next(iter(manifest.targets[chosen]))
    runner = get_target(chosen).load(release.artifact(chosen), manifest.packaging, variant)
    model = manifest.model
    return Locator(runner, model.size, model.class_heads, manifest.resize, refine)


def _in_float(graph: "Graph", resize: str | None, refine: bool) -> Locator:
    from ldrdeploy.graph.export import FloatRunner

    _, height, width = graph.input.shape
    runner = FloatRunner(graph)
    return Locator(runner, (width, height), graph.class_heads, resize or "bilinear", refine)
