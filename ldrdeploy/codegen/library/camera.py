"""Calls a library's frame entry points in this process."""

import ctypes
from collections.abc import Sequence
from ctypes import c_char_p, c_float, c_int, c_size_t, c_void_p
from enum import IntEnum
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ldrdeploy.codegen.library.runner import LibraryRunner
from ldrdeploy.core.errors import InputError
from ldrdeploy.core.outputs import Outputs
from ldrdeploy.data.resize import resize as resize_image
from ldrdeploy.data.yuv import to_rgb
from ldrdeploy.geometry import Size

Pixels = NDArray[np.uint8]
Format = IntEnum("Format", "RGB BGR RGBA BGRA YUV_FULL YUV_VIDEO YUV_709_FULL YUV_709_VIDEO")
_REFINEMENTS = {None: 0, True: 1, False: 2}


class Plane(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("size", c_size_t),
        ("row_stride", c_int),
        ("pixel_stride", c_int),
    )


class Frame(ctypes.Structure):
    """An `ldrnet_frame` that views arrays, and keeps them alive."""

    _fields_ = (
        *((name, c_int) for name in ("format", "width", "height", "rotation")),
        ("planes", Plane * 3),
    )

    def __init__(self, format: Format, arrays: Sequence[Pixels], rotation: int = 0) -> None:
        height, width = arrays[0].shape[:2]
        super().__init__(format, width, height, rotation)
        self.arrays = arrays
        for plane, array in zip(self.planes, arrays, strict=False):
            plane.data, end = np.lib.array_utils.byte_bounds(array)
            plane.size = end - plane.data
            # numpy's stride along an axis of one element can be anything.
            plane.row_stride, plane.pixel_stride = (
                array.strides[axis] if array.shape[axis] > 1 else 0 for axis in (0, 1)
            )

    @classmethod
    def of_rgb(cls, rgb: Pixels, rotation: int = 0) -> "Frame":
        """View any (height, width, 3) array. It is copied only if no frame has its layout."""
        rows, pixels, channels = rgb.strides
        if abs(channels) != 1 or pixels < 3 or rows < pixels * rgb.shape[1]:
            rgb, channels = np.ascontiguousarray(rgb), 1
        return cls(Format.BGR if channels < 0 else Format.RGB, [rgb], rotation)


class Found(ctypes.Structure):
    """An `ldrnet_document`."""

    _fields_ = (
        ("corners", c_float * 8),
        ("certainty", c_float * 4),
        ("confidence", c_float),
        ("present", c_int),
        ("class_index", c_int),
    )

    def as_outputs(self, frame: Frame, outputs: Outputs) -> Outputs:
        """`corners` in fractions of the frame, `present`, and any `scores` among `outputs`."""
        corners = np.array(self.corners, np.float32)
        corners /= np.tile((frame.width, frame.height), 4)
        scores = {"scores": outputs["scores"]} if "scores" in outputs else {}
        return {"corners": corners, "present": np.array([self.present], np.float32), **scores}


def refinement(refine: bool | None) -> int:
    """The `ldrnet_refinement`. None is the library's own default."""
    return _REFINEMENTS[refine]


class FrameRunner(LibraryRunner):
    def __init__(self, path: Path, prefix: str = "ldrnet", threads: int = 1) -> None:
        super().__init__(path, prefix, threads)
        needed = self.function("frame_workspace_bytes", c_size_t)()
        self.workspace_bytes = max(self.workspace_bytes, needed)
        self._prepare = self.function("prepare_frame", c_int, *[c_void_p] * 3)
        name, pointers = ("run_frame_mask", 3) if "mask" in self.shapes else ("run_frame", 4)
        self._run_frame = self.function(name, c_int, *[c_void_p] * pointers)
        self.resize_method = "bilinear"
        """How the library resizes frames. Those of version 0.1.0 do not say, and are bilinear."""
        if f"{prefix}_resize_method" in self.library:
            self.resize_method = self.function("resize_method", c_char_p)().decode()
        self.has_core = f"{prefix}_locate" in self.library
        """Whether it can refine, track and rectify. Libraries of version 0.1.0 cannot."""
        if self.has_core:
            self._locate = self.function("locate", c_int, c_void_p, c_int, *[c_void_p] * 3)

    def resize(self, rgb: Pixels, rotation: int = 0) -> Pixels:
        """Rotate the frame clockwise and resize it. The bytes equal those of `data.resize`."""
        return self.prepare(Frame.of_rgb(rgb, rotation))

    def prepare(self, frame: Frame) -> Pixels:
        """The RGB image that the library gives the model for this frame."""
        rgb = np.empty((self.height, self.width, 3), np.uint8)
        self._call(self._prepare, frame, rgb.ctypes.data)
        return rgb

    def locate(self, frame: Frame) -> Outputs:
        """Return the corners in the frame's pixels, or a mask in the frame's orientation.

        The corners are refined if the library does so by default.
        """
        outputs = {name: np.empty(shape, np.float32) for name, shape in self.shapes.items()}
        pointers: list[int | None] = [array.ctypes.data for array in outputs.values()]
        self._call(self._run_frame, frame, *pointers, *[None] * (list(outputs) == ["corners"]))
        if "mask" in outputs and frame.rotation % 180:
            outputs["mask"] = outputs["mask"].reshape(self.shapes["mask"][::-1])
        return outputs

    def find(self, frame: Frame, refine: bool | None = None) -> tuple[Found, Outputs]:
        """Call `ldrnet_locate`. The outputs hold the scores, if the model has any."""
        if not self.has_core:
            raise InputError("This library is from ldrdeploy 0.1.0, and cannot refine corners.")
        found, scores = Found(), np.empty(self.shapes.get("scores", 0), np.float32)
        pointers = ctypes.addressof(found), scores.ctypes.data
        self._call(self._locate, frame, refinement(refine), *pointers)
        return found, {"scores": scores} if scores.size else {}

    def run_frame(self, rgb: Pixels, refine: bool = False) -> Outputs:
        """Run on an upright image of any size, after converting it to a camera's NV21 format.

        Returns the model's own outputs, or with `refine` those of `Found.as_outputs`.
        """
        frame = Frame(Format.YUV_FULL, camera_planes(rgb))
        if refine or (self.has_core and "corners" in self.shapes):
            found, scores = self.find(frame, refine)
            outputs = found.as_outputs(frame, scores)
            return outputs if refine else {name: outputs[name] for name in self.shapes}
        outputs = self.locate(frame)
        if "corners" in outputs:
            outputs["corners"] /= np.tile(rgb.shape[1::-1], 4)
        return outputs

    def _call(self, function: Any, frame: Frame, *pointers: int | None) -> None:
        if status := function(ctypes.byref(frame), *pointers, self.workspace):
            raise InputError(self.function("status_text", c_char_p, c_int)(status).decode())


def camera_planes(rgb: Pixels) -> list[Pixels]:
    """Convert to full-range NV21, whose chroma is the mean of each 2x2 block.

    Returns Y, U and V.
    """
    height, width = rgb.shape[:2]
    even = cv2.copyMakeBorder(rgb, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
    half = cv2.resize(even, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    vu = np.ascontiguousarray(cv2.cvtColor(half, cv2.COLOR_RGB2YCrCb)[..., 1:], np.uint8)
    return [np.asarray(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), np.uint8), vu[..., 1], vu[..., 0]]


def camera_input(rgb: Pixels, size: Size, resize: str) -> Pixels:
    """The RGB image of `size` that `FrameRunner.run_frame` ought to give the model for this frame.

    No library takes part, so a faulty one shows as a difference. Each chroma sample of the NV21
    frame stands for its 2x2 pixels; Y, U and V are resized, and only then converted to RGB.
    """
    height, width = rgb.shape[:2]
    luma, *chroma = camera_planes(rgb)
    doubled = cv2.resize(np.dstack(chroma), None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST)
    planes = luma[..., None], np.asarray(doubled[:height, :width], np.uint8)
    small = np.dstack([resize_image(plane, size, resize) for plane in planes])
    return to_rgb(small, Format.YUV_FULL.name)
