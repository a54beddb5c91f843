"""The user's photos of the frames that a page shows. Only `compare --photos-from` asks for them."""

import base64
import io
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ldrdeploy.core.errors import DataError
from ldrdeploy.core.text import encodable
from ldrdeploy.records.verdict import FrameScore

_LONGEST_SIDE = 1280


class Photo(NamedTuple):
    number: int
    url: str
    """A data URL."""
    size: tuple[int, int]
    """The frame's own, which the photo may be smaller than."""


def read_photos(frames: Iterable[FrameScore], data: Path) -> dict[str, Photo]:
    """Read the photo of each of `frames` from the dataset at `data`, by the frame's name."""
    from PIL import Image

    from ldrdeploy.data import load_dataset, read_frame

    samples = {(encodable(one.name), one.size): one for one in load_dataset(data, labelled=False)}
    photos: dict[str, Photo] = {}
    for name, size in dict.fromkeys((frame.name, frame.size) for frame in frames):
        if (name, size) not in samples:
            raise DataError(f"{data} has no frame {name}; name the --data that was measured.")
        image = Image.fromarray(read_frame(samples[name, size]))
        image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
        image.save(encoded := io.BytesIO(), "JPEG", quality=85)
        url = f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}"
        photos[name] = Photo(len(photos), url, size)
    return photos
