"""Whatever a user may pass as a frame, as the core takes it."""

import os
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from ldrdeploy.codegen.library.camera import Frame, Pixels
from ldrdeploy.core.errors import InputError
from ldrdeploy.data.images import as_rgb, read_image
from ldrdeploy.geometry import Size

AnyImage = NDArray[np.uint8] | Image.Image | os.PathLike[str] | str

LONGEST_SIDE = 32768
"""The core's limit on a frame, and on a rectified image."""


def read_pixels(image: AnyImage) -> Pixels:
    """A file or a Pillow image as upright RGB, or an array of RGB, RGBA or grey as it is."""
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
    return frame


def as_frame(pixels: Pixels, rotation: int = 0) -> tuple[Frame, NDArray[np.float64]]:
    """The frame for the core, and how many of the image's pixels each of its own spans.

    That is 1 each way, except that a side over the core's limit is shrunk to it.
    """
    size: Size = pixels.shape[1], pixels.shape[0]
    allowed = min(size[0], LONGEST_SIDE), min(size[1], LONGEST_SIDE)
    if allowed != size:
        pixels = np.asarray(cv2.resize(pixels, allowed, interpolation=cv2.INTER_AREA), np.uint8)
    if pixels.ndim == 2:
        pixels = np.asarray(cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB), np.uint8)
    return Frame.of_rgb(pixels[..., :3], rotation), np.divide(size, allowed)
