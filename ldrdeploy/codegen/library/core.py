"""Calls the core from Python: all that happens to a frame before and after the model.

It is the C of targets/native that every package ships. A release's own library holds it, and
`load_core` builds it alone for this host, for models that run in any other way.
"""

from collections.abc import Sequence
from ctypes import byref, c_char_p, c_double, c_float, c_int, c_size_t, c_void_p
from functools import lru_cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ldrdeploy.codegen.abi import PAGE_BYTES
from ldrdeploy.codegen.library.camera import Format, Found, Frame, Pixels, camera_planes, refinement
from ldrdeploy.codegen.library.loader import HOST_MACHINE, MappedLibrary
from ldrdeploy.codegen.library.objects import Files, compile_once
from ldrdeploy.codegen.library.runner import Workspaces
from ldrdeploy.core.cache import Cache
from ldrdeploy.core.errors import InputError
from ldrdeploy.core.outputs import Outputs
from ldrdeploy.geometry import Points, Size

TrackerState = NDArray[np.float64]

_POINTER = c_void_p
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "status_text": (c_char_p, c_int),
    "frame_workspace_bytes": (c_size_t,),
    "prepare_frame": (c_int, *[_POINTER] * 3),
    "finish": (c_int, _POINTER, c_int, *[_POINTER] * 4),
    "refine": (c_int, *[_POINTER] * 4),
    "track": (c_int, _POINTER, c_double, _POINTER, _POINTER),
    "rectified_size": (c_int, _POINTER, c_int, c_int, c_float, _POINTER, _POINTER),
    "rectify": (c_int, _POINTER, _POINTER, c_float, _POINTER, *[c_int] * 4, _POINTER),
    "angle": (c_double, _POINTER),
    "orientation": (c_int, _POINTER),
    "distance": (c_double, _POINTER, _POINTER),
    "outline_size": (None, *[_POINTER] * 3),
    "homography": (c_int, _POINTER, c_double, c_double, _POINTER),
    "best_class": (c_int, _POINTER, c_int),
    "confidence": (c_double, _POINTER, c_int),
}
"""Each function's result type, and then its parameters' types."""


class Core:
    """The core's functions, as ldrnet.h describes them. Several threads may call them at once."""

    def __init__(self, library: MappedLibrary, prefix: str, size: Size) -> None:
        self._size = size
        self._functions = {
            name: library.function(f"{prefix}_{name}", *types)
            for name, types in _SIGNATURES.items()
        }
        self._workspaces = Workspaces()
        self.workspace_bytes: int = self._functions["frame_workspace_bytes"]()

    def prepare(self, frame: Frame) -> Pixels:
        rgb = np.empty((*self._size[::-1], 3), np.uint8)
        self._check("prepare_frame", byref(frame), rgb.ctypes, self._workspace)
        return rgb

    def finish(self, frame: Frame, outputs: Outputs, refine: bool) -> Found:
        """`outputs` must have the shapes of the model that this core was built for."""
        found, first = Found(), outputs["mask" if "mask" in outputs else "corners"]
        tensors = _floats(first), _floats(outputs.get("scores", ()))
        self._check(
            "finish", byref(frame), refinement(refine), *tensors, byref(found), self._workspace
        )
        return found

    def refine(self, frame: Frame, corners: ArrayLike) -> tuple[Points, NDArray[np.float32]]:
        """The refined corners, and the certainty of each side."""
        moved, certainty = np.array(corners, np.float32).reshape(8), np.zeros(4, np.float32)
        self._check("refine", byref(frame), moved.ctypes, certainty.ctypes, self._workspace)
        return moved.reshape(4, 2).astype(float), certainty

    def track(self, state: TrackerState, seconds: float, found: Found) -> bool:
        """Update `state` and `found`, and return whether the document is steady."""
        steady = c_int()
        self._check("track", state.ctypes, seconds, byref(found), byref(steady))
        return bool(steady.value)

    def rectified_size(self, corners: ArrayLike, frame_size: Size, margin: float = 0.0) -> Size:
        width, height = c_int(), c_int()
        self._check(
            "rectified_size", _corners(corners), *frame_size, margin, byref(width), byref(height)
        )
        return width.value, height.value

    def rectify(self, frame: Frame, corners: ArrayLike, size: Size, margin: float = 0.0) -> Pixels:
        rgb = np.empty((*size[::-1], 3), np.uint8)
        image = rgb.ctypes, *size, 3 * size[0], Format.RGB
        self._check("rectify", byref(frame), _corners(corners), margin, *image, self._workspace)
        return rgb

    def angle(self, corners: ArrayLike) -> float:
        return float(self._functions["angle"](_corners(corners)))

    def orientation(self, corners: ArrayLike) -> int:
        return int(self._functions["orientation"](_corners(corners)))

    def distance(self, corners: ArrayLike, guide: ArrayLike) -> float:
        return float(self._functions["distance"](_corners(corners), _corners(guide)))

    def outline_size(self, corners: ArrayLike) -> Size:
        width, height = c_int(), c_int()
        self._functions["outline_size"](_corners(corners), byref(width), byref(height))
        return width.value, height.value

    def homography(self, corners: ArrayLike, size: Size) -> Points | None:
        """None if the corners are not convex."""
        matrix = np.empty((3, 3))
        status = self._functions["homography"](_corners(corners), *size, matrix.ctypes)
        return None if status else matrix

    def best_class(self, logits: Sequence[float]) -> int:
        return int(self._functions["best_class"](_floats(logits), len(logits)))

    def confidence(self, logits: Sequence[float]) -> float:
        return float(self._functions["confidence"](_floats(logits), len(logits)))

    @property
    def _workspace(self) -> int:
        return self._workspaces.address(self.workspace_bytes)

    def _check(self, name: str, *arguments: object) -> None:
        if status := self._functions[name](*arguments):
            raise InputError(self._functions["status_text"](status).decode())


def new_tracker() -> TrackerState:
    """A fresh `ldrnet_tracker`."""
    return np.zeros(64)


@lru_cache(maxsize=32)
def load_core(
    size: Size = (224, 224),
    class_heads: tuple[int, ...] = (),
    mask_size: Size | None = None,
    resize: str = "bilinear",
    use_cache: bool = True,
) -> Core:
    """The core for a model with this input size, and these class heads or this size of mask.

    Only `prepare` and `finish` depend on the model. The first use on a host builds the core, and
    later ones take it from the stage cache.
    """
    model, cache = (size, class_heads, mask_size, resize), Cache(use_cache)
    files = compile_once(("core", *model), cache, None, partial(_build, *model, cache))
    with TemporaryDirectory() as folder:
        (path := Path(folder, "core.so")).write_bytes(files["core.so"])
        return Core(MappedLibrary(path), "ldrnet", size)


def core_for(
    outputs: Outputs, size: Size, class_heads: Sequence[int], resize: str, use_cache: bool = True
) -> Core:
    """The core for the model that returned `outputs`."""
    mask_size = outputs["mask"].shape[::-1] if "mask" in outputs else None
    return load_core(tuple(size), tuple(class_heads), mask_size, resize, use_cache)


def finish_camera_frame(
    rgb: Pixels,
    outputs: Outputs,
    size: Size,
    class_heads: Sequence[int],
    resize: str,
    use_cache: bool = True,
) -> Outputs:
    """What `FrameRunner.run_frame` returns with `refine`, from any runner's own `outputs`.

    `rgb` is the whole frame, which the core sees as a camera's NV21.
    """
    frame = Frame(Format.YUV_FULL, camera_planes(rgb))
    core = core_for(outputs, size, class_heads, resize, use_cache)
    return core.finish(frame, outputs, refine=True).as_outputs(frame, outputs)


def track(corners: Points, seconds: ArrayLike, use_cache: bool = True) -> Points:
    """Follow one clip's (frames, 4, 2) corners in pixels. They are NaN without a document."""
    core, state = load_core(use_cache=use_cache), new_tracker()
    tracked = np.full(np.shape(corners), np.nan)
    for result, seen, time in zip(tracked, corners, np.asarray(seconds, float), strict=True):
        present = int(np.isfinite(seen).all())
        found = Found(tuple(seen.ravel()), confidence=present, present=present, class_index=present)
        core.track(state, time, found)
        if found.present:
            result.flat = found.corners[:]
    return tracked


def _floats(values: ArrayLike) -> Any:
    """A pointer to the values as float32, which keeps them alive."""
    return np.ascontiguousarray(values, np.float32).ctypes


def _corners(corners: ArrayLike) -> Any:
    if np.size(corners) != 8:
        raise InputError(f"Four corners take 8 coordinates, not {np.size(corners)}.")
    return _floats(corners)


def _build(
    size: Size, class_heads: tuple[int, ...], mask_size: Size | None, resize: str, cache: Cache
) -> Files:
    from ldrdeploy.codegen.isa import ARCHITECTURES
    from ldrdeploy.codegen.library import toolchain
    from ldrdeploy.codegen.library.frames import frame_objects, outline_of_model
    from ldrdeploy.core.packaging import Packaging

    graph, host = outline_of_model(size, class_heads, mask_size), ARCHITECTURES[HOST_MACHINE]
    with TemporaryDirectory() as name:
        folder = Path(name)
        objects = frame_objects(graph, Packaging(), host, folder, resize, cache, core_only=True)
        options = "-shared", "-Bsymbolic", "--no-undefined", "-z", f"max-page-size={PAGE_BYTES}"
        toolchain.link(*options, *objects, "-o", folder / "core.so")
        return {"core.so": (folder / "core.so").read_bytes()}
