"""Decoding still images, upright and as 8-bit RGB."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import pi_heif
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from ldrdeploy.core.errors import DataError
from ldrdeploy.geometry import Points, Size

MAX_PIXELS = 250_000_000
"""Above the 200 megapixels of the largest phone cameras."""

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp", ".gif"}
    | {".heic", ".heif", ".hif", ".avif", ".jp2", ".ppm", ".pgm", ".pbm"}
)
_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "GIF", "AVIF", "HEIF", "JPEG2000", "PPM")

# EXIF orientations, by what makes them upright: swapping the axes, then reversing x, or y.
_TRANSPOSED, _MIRRORED, _FLIPPED = (5, 6, 7, 8), (2, 3, 6, 7), (3, 4, 7, 8)

pi_heif.register_heif_opener()
# Pillow warns above its limit, and refuses above twice that.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
# Once glibc has freed a block this large, it reuses the memory of frames. Before that it returns
# each to the system, and faulting the pages in again takes as long as decoding a JPEG into them.
np.empty(31 << 20, np.uint8)


def read_image(path: Path) -> NDArray[np.uint8]:
    """The (height, width, 3) pixels that a viewer shows, which need not be contiguous."""
    with open_image(path) as image:
        if image.format in ("JPEG", "MPO") and image.mode == "RGB":
            return _turned(_decode_jpeg(path), _orientation(image))
        ImageOps.exif_transpose(image, in_place=True)
        return as_rgb(image)


def image_header(path: Path) -> tuple[Size, int]:
    """The size that `read_image` will give, and the EXIF orientation, without decoding."""
    with open_image(path) as image:
        orientation = _orientation(image)
        # Pillow turns a TIFF's size itself.
        sideways = orientation in _TRANSPOSED and image.format != "TIFF"
        return (image.height, image.width) if sideways else image.size, orientation


def stored_to_upright(fractions: Points, orientation: int) -> Points:
    """Move points as an EXIF orientation moves the pixels."""
    points = fractions[:, ::-1] if orientation in _TRANSPOSED else fractions
    return np.where((orientation in _MIRRORED, orientation in _FLIPPED), 1 - points, points)


def over_pixel_limit(path: Path) -> DataError:
    return DataError(f"{path} is over the limit of {MAX_PIXELS // 10**6} megapixels.")


@contextmanager
def open_image(path: Path) -> Iterator[Image.Image]:
    """Open an image, and name it in whatever goes wrong while it is decoded."""
    try:
        with Image.open(path, formats=_FORMATS) as image:
            yield image
    except Image.DecompressionBombError:
        raise over_pixel_limit(path) from None
    except UnidentifiedImageError:
        raise DataError(f"{path} is not an image, or is damaged.") from None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        raise DataError(f"{path} cannot be read: {error}.") from None


def as_rgb(image: Image.Image) -> NDArray[np.uint8]:
    """Any mode as 8-bit RGB. What is transparent shows white paper."""
    if image.mode == "F":
        image = Image.fromarray((np.asarray(image).clip(0, 1) * 255).round().astype(np.uint8))
    elif image.mode.startswith("I"):
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        paper = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(paper, image.convert("RGBA"))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def _orientation(image: Image.Image) -> int:
    # The PNG reader's own getexif decodes the pixels, to look for EXIF behind them.
    tag = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
    return int(tag) if tag in range(1, 9) else 1


def _decode_jpeg(path: Path) -> NDArray[np.uint8]:
    """The same pixels as Pillow's, without two copies that hold the interpreter's lock."""
    flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
    rgb = cv2.imdecode(np.fromfile(path, np.uint8), flags)
    if rgb is None:
        raise DataError(f"{path} cannot be read: it is cut off, or damaged.")
    return np.asarray(rgb, np.uint8)


def _turned(stored: NDArray[np.uint8], orientation: int) -> NDArray[np.uint8]:
    pixels = stored.swapaxes(0, 1) if orientation in _TRANSPOSED else stored
    return pixels[:: -1 if orientation in _FLIPPED else 1, :: -1 if orientation in _MIRRORED else 1]
