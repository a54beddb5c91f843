"""Mask images: `masks/a.png` or `a_mask.png` for the image `a.jpg`. Black is the background."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from ldrdeploy.core.errors import DataError
from ldrdeploy.core.progress import track
from ldrdeploy.data.files import Tree, masked_stem
from ldrdeploy.data.images import image_header
from ldrdeploy.data.labels import Label, Shape
from ldrdeploy.data.masks import fit_mask, read_mask
from ldrdeploy.data.stream import worker_count

NAME = "mask images"


def read(files: Sequence[Path], tree: Tree) -> list[Label]:
    def label(file: Path) -> tuple[Label, bool]:
        mask, name = read_mask(file), tree.name(file)
        corners = fit_mask(mask, least_area=0)
        shapes = [] if corners is None else [Shape(corners)]
        rim = np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]])
        size = mask.shape[1], mask.shape[0]
        inverted = rim.mean() > 0.9 and mask.mean() < 0.9
        return Label(file, name, masked_stem(file), shapes, size, mask=file), bool(inverted)

    with ThreadPoolExecutor(worker_count(image_header(file)[0] for file in files)) as pool:
        found = list(track(pool.map(label, files), "Reading masks", len(files)))
    inverted = [label.origin for label, is_inverted in found if is_inverted]
    if 2 * len(inverted) > len(found):
        raise DataError(
            f"Most masks, such as {inverted[0]}, are dark in a bright surround. "
            "Invert them: black is the background."
        )
    return [label for label, _ in found]
