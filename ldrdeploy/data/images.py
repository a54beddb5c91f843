"""Decoding still images, upright and as 8-bit RGB."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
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
_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "GIF", "AVIF", "JPEG2000", "PPM")

# The EXIF orientations that are made upright by swapping the axes, by reversing x, and by reversing
# y. The swap comes first.
_TRANSPOSED, _MIRRORED, _FLIPPED = (5, 6, 7, 8), (2, 3, 6, 7), (3, 4, 7, 8)


class _PixelLimit:
    """Raises Pillow's limit on the size of an image for as long as any thread needs it raised.

    Pillow's default limit is below the 200 megapixels of some phones. It is one global variable,
    with no way to override it for a single file. So it is raised while a header is read, and while
    an unusually large image is decoded, and the application's own value is then put back.
    """

    _RAISED = 2 * MAX_PIXELS

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._own: int | None = None

    @contextmanager
    def raised(self) -> Iterator[int | None]:
        """Yields the application's own limit."""
        with self._lock:
            if not self._users:
                self._own = Image.MAX_IMAGE_PIXELS
                if self._own is not None:
                    Image.MAX_IMAGE_PIXELS = max(self._own, self._RAISED)
            self._users += 1
        try:
            yield self._own
        finally:
            with self._lock:
                self._users -= 1
                # Any other value was set by the application in the meantime, and is kept.
                if not self._users and Image.MAX_IMAGE_PIXELS == self._RAISED:
                    Image.MAX_IMAGE_PIXELS = self._own


_pixel_limit = _PixelLimit()


def read_image(path: Path) -> NDArray[np.uint8]:
    """The (height, width, 3) pixels that a viewer shows. The array need not be contiguous."""
    reuse_frame_memory()
    with open_image(path) as image:
        if image.format in ("JPEG", "MPO") and image.mode == "RGB":
            return _turned(_decode_jpeg(path), _orientation(image))
        ImageOps.exif_transpose(image, in_place=True)
        return as_rgb(image)


def image_header(path: Path) -> tuple[Size, int]:
    """The size that `read_image` will give, and the EXIF orientation, without decoding."""
    with open_image(path) as image:
        orientation = _orientation(image)
        # For a TIFF, Pillow already reports the upright size.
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
    """Open an image. Any error in opening or decoding it becomes a `DataError` that names it."""
    try:
        with ExitStack() as stack:
            with _pixel_limit.raised() as own_limit:
                image = stack.enter_context(_open_any_format(path))
            pixels = image.width * image.height
            if pixels > MAX_PIXELS:
                raise over_pixel_limit(path)
            # Some decoders check the limit again, and AVIF's checks half of it.
            if own_limit is not None and pixels > own_limit // 2:
                stack.enter_context(_pixel_limit.raised())
            yield image
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise over_pixel_limit(path) from None
    except UnidentifiedImageError:
        raise DataError(f"{path} is not an image, or is damaged.") from None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        raise DataError(f"{path} cannot be read: {error}.") from None


def as_rgb(image: Image.Image) -> NDArray[np.uint8]:
    """Convert an image of any mode to 8-bit RGB. Transparent pixels become white."""
    if image.mode == "F":
        image = Image.fromarray((np.asarray(image).clip(0, 1) * 255).round().astype(np.uint8))
    elif image.mode.startswith("I"):
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        paper = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(paper, image.convert("RGBA"))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


@cache
def reuse_frame_memory() -> None:
    """Allocate and free one large block, once, before the first frame is decoded.

    glibc returns each large block to the system until it has seen a larger one freed. Faulting a
    frame's pages in again then takes as long as decoding a JPEG into them. This sets no option of
    malloc, and has no effect if the application has set a threshold of its own.
    """
    np.empty(31 << 20, np.uint8)


def _open_any_format(path: Path) -> Image.Image:
    """HEIF is opened through its class, so that no plugin has to be registered with Pillow."""
    try:
        return Image.open(path, formats=_FORMATS)
    except UnidentifiedImageError:
        if not pi_heif.is_supported(path):
            raise
    return pi_heif.HeifImageFile(path)


def _orientation(image: Image.Image) -> int:
    # The base class's getexif is used, because the PNG reader's own decodes all the pixels to look
    # for EXIF data after them.
    tag = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
    return int(tag) if tag in range(1, 9) else 1


def _decode_jpeg(path: Path) -> NDArray[np.uint8]:
    """Decode with OpenCV, which gives the same pixels as Pillow but lets other threads run.

    Pillow makes two copies of the image while it holds the GIL.
    """
    flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
    rgb = cv2.imdecode(np.fromfile(path, np.uint8), flags)
    if rgb is None:
        raise DataError(f"{path} cannot be read: it is cut off, or damaged.")
    return np.asarray(rgb, np.uint8)


def _turned(stored: NDArray[np.uint8], orientation: int) -> NDArray[np.uint8]:
    pixels = stored.swapaxes(0, 1) if orientation in _TRANSPOSED else stored
    return pixels[:: -1 if orientation in _FLIPPED else 1, :: -1 if orientation in _MIRRORED else 1]
