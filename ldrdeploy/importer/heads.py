"""Telling corners, borders, classes and masks apart, by widths and values and never by name."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from ldrdeploy.errors import ModelError
from ldrdeploy.importer.options import Head
from ldrdeploy.importer.views import Array

_CORNERS = Head("corners", 8)
_AUTHORS_BORDERS = 192
_BORDER_STEP = 8
"""One more point on each edge is eight more values."""
_OUTLINE_TOLERANCE = 0.08


@dataclass(frozen=True)
class Part:
    """An output, or a piece that a Concat joins into one, as (probes, channels, height, width)."""

    values: Array
    is_probability: bool

    @property
    def width(self) -> int:
        return self.values.shape[1]

    @property
    def is_map(self) -> bool:
        return self.values.shape[2:] != (1, 1)

    @property
    def vectors(self) -> Array:
        return self.values[:, :, 0, 0]


def recognise(parts: Sequence[Part]) -> list[Head]:
    """What the parts hold, in order. Raises `ModelError` rather than guess."""
    vectors = [part for part in parts if not part.is_map]
    if len(vectors) < len(parts) and not any(part.width >= 8 for part in vectors):
        return _mask_heads(parts)
    leader = _corner_part(parts)
    corners = leader.vectors[:, :8]
    pieces = {id(part): part.vectors[:, 8:] if part is leader else part.vectors for part in vectors}
    borders = {key: _border_width(parts, corners, values) for key, values in pieces.items()}
    if not any(borders.values()):
        borders |= _borders_by_width(parts, leader, pieces)

    heads = []
    for part in parts:
        if part.is_map:
            heads.append(Head("skip", part.width))
            continue
        heads += [_CORNERS] * (part is leader)
        border = borders[id(part)]
        heads += [Head("borders", border), Head("class", pieces[id(part)].shape[1] - border)]
    return [head for head in heads if head.width]


def _mask_heads(parts: Sequence[Part]) -> list[Head]:
    maps = [part for part in parts if part.is_map]
    if len(maps) > 1 or maps[0].width > 2:
        _ambiguous(parts, "which map is the document's mask", "mask:1,skip:1")
    mask = [Head("skip", 1)] * (maps[0].width - 1) + [Head("mask", 1)]
    return [
        head for part in parts for head in (mask if part.is_map else [Head("skip", part.width)])
    ]


def _corner_part(parts: Sequence[Part]) -> Part:
    """The part that begins with the corners."""
    wide = [part for part in parts if not part.is_map and part.width >= 8]
    if not wide:
        raise ModelError(
            f"its outputs ({_widths(parts)}) hold neither the 8 values of four corners nor a mask."
        )
    exact = [part for part in wide if part.width == 8]
    likely = [part for part in exact or wide if _is_page(part.vectors[:, :8])]
    if len(exact) == 1 and not likely:
        likely = [part for part in wide if _is_page(part.vectors[:, :8])]
    # The midpoints of a page's edges make a page too, but the corners do not lie on its outline.
    candidates = [
        part
        for part in likely or exact or wide
        if not any(
            other is not part and _on_outline(other.vectors[:, :8], part.vectors[:, :8]).all()
            for other in likely
        )
    ]
    if len(candidates) != 1:
        _ambiguous(parts, "which values are the corners")
    (leader,) = candidates
    if not likely and any(_is_page(leader.vectors[:, n : n + 8]) for n in range(leader.width - 7)):
        _ambiguous(parts, "where the corners begin")
    return leader


def _border_width(parts: Sequence[Part], corners: Array, values: Array) -> int:
    """How many of the first values are points on the document's outline."""
    whole = values.shape[1] // _BORDER_STEP * _BORDER_STEP
    if not whole or not _is_page(corners):
        return 0
    near = _on_outline(corners, values[:, :whole]).reshape(-1, 4)
    count = int(np.argmin([*(near.sum(axis=1) >= 3), False]))
    if 0 < count < len(near) and near[count:].mean() > 0.5:
        _ambiguous(parts, "where the border points end")
    return count * _BORDER_STEP


def _borders_by_width(
    parts: Sequence[Part], leader: Part, pieces: dict[int, Array]
) -> dict[int, int]:
    """The border head of a model whose values do not show one, as untrained weights do not."""
    widths = {key: values.shape[1] for key, values in pieces.items() if values.shape[1]}
    for key, width in widths.items():
        if 0 <= width - _AUTHORS_BORDERS < _BORDER_STEP:
            return {key: _AUTHORS_BORDERS}
    classes = {id(part) for part in parts if part.is_probability and part is not leader}
    doubtful = [
        key
        for key, width in widths.items()
        if key not in classes
        and (width % _BORDER_STEP == 0 or (key == id(leader) and width > _BORDER_STEP))
    ]
    if not doubtful or (len(widths) == 1 and leader.width == 8 and _is_page(leader.vectors)):
        return {}
    _ambiguous(parts, "which values are border points and which are classes")


def _is_page(corners: Array) -> bool:
    """Whether most probes gave four points near the image that enclose some of it."""
    points = corners.reshape(-1, 4, 2)
    near = (np.abs(points - 0.5) < 0.8).all(axis=(1, 2))
    offsets = points - points.mean(axis=1, keepdims=True)
    thickness = np.linalg.svd(offsets, compute_uv=False)[:, 1]
    return bool(np.mean(near & (thickness > 0.15)) > 0.5)


def _on_outline(corners: Array, values: Array) -> Array:
    """For each (x, y) in `values`, whether it usually lies on an edge between two corners."""
    starts = corners.reshape(-1, 1, 4, 2)
    edges = np.roll(starts, -1, axis=2) - starts
    offsets = values.reshape(len(values), -1, 1, 2) - starts
    along = (offsets * edges).sum(-1) / np.maximum((edges**2).sum(-1), 1e-12)
    distances = np.linalg.norm(offsets - along.clip(0, 1)[..., None] * edges, axis=-1).min(-1)
    return np.median(distances, axis=0) < _OUTLINE_TOLERANCE


def check_stated(heads: Sequence[Head], parts: Sequence[Part]) -> None:
    """Refuse a `--heads` that does not describe these outputs."""
    if (total := sum(head.width for head in heads)) != sum(part.width for part in parts):
        raise ModelError(f"--heads describes {total} values, but its outputs are {_widths(parts)}.")
    results = [head for head in heads if head.role in ("corners", "mask")]
    if results not in ([_CORNERS], [Head("mask", 1)]):
        raise ModelError("--heads needs either corners:8 or mask:1, once.")
    on_map = np.repeat([part.is_map for part in parts], [part.width for part in parts])
    roles = np.repeat([head.role for head in heads], [head.width for head in heads])
    if not on_map[roles == "mask"].all() or on_map[np.isin(roles, ("corners", "class"))].any():
        raise ModelError(f"--heads mixes up maps and vectors: its outputs are {_widths(parts)}.")


def _ambiguous(
    parts: Sequence[Part], question: str, example: str = "corners:8,borders:192,class:2"
) -> NoReturn:
    raise ModelError(
        f"its outputs ({_widths(parts)}) are ambiguous: they do not show {question}. Say what they "
        f"hold, in order, with --heads, as in --heads {example}"
    )


def _widths(parts: Sequence[Part]) -> str:
    return ", ".join(
        "x".join(map(str, part.values.shape[1:])) if part.is_map else str(part.width)
        for part in parts
    )
