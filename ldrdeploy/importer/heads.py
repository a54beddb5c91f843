"""Telling corners, borders, classes and masks apart, by widths and values and never by name."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from ldrdeploy.errors import ModelError
from ldrdeploy.importer.options import Head
from ldrdeploy.importer.outline import are_coordinates, is_page, on_outline
from ldrdeploy.importer.views import Array

_CORNERS = Head("corners", 8)
_AUTHORS_BORDERS = 192
_BORDER_STEP = 8
"""One more point on each edge is eight more values."""


@dataclass(frozen=True, eq=False)
class Part:
    """An output, or a piece that a Concat joins into one, as (probes, channels, height, width)."""

    values: Array

    @property
    def is_softmax(self) -> bool:
        return bool(self.values.min() >= 0 and np.allclose(self.values.sum(axis=1), 1, atol=1e-4))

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
    pieces = {part: part.vectors[:, 8:] if part is leader else part.vectors for part in vectors}
    borders = {part: _border_width(corners, values) for part, values in pieces.items()}
    if not any(borders.values()):
        borders |= _borders_by_width(parts, leader, pieces)

    heads = []
    for part in parts:
        if part.is_map:
            heads.append(Head("skip", part.width))
            continue
        heads += [_CORNERS] * (part is leader)
        border = borders[part]
        heads += [Head("borders", border), Head("class", pieces[part].shape[1] - border)]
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
            f"its outputs ({_widths(parts)}) hold neither the 8 values of four corners nor a mask. "
            "If the corners span several outputs, say so with --heads, as in --heads corners:8"
        )
    exact = [part for part in wide if part.width == 8 and not part.is_softmax]
    pages = [part for part in wide if is_page(part.vectors[:, :8])]
    likely = [part for part in pages if part in exact] or pages
    # The midpoints of a page's edges make a page too, but the corners do not lie on its outline.
    candidates = [
        part
        for part in likely or exact or wide
        if not any(
            other is not part and on_outline(other.vectors[:, :8], part.vectors[:, :8]).all()
            for other in likely
        )
    ]
    if len(candidates) != 1:
        _ambiguous(parts, "which values are the corners")
    (leader,) = candidates
    if not likely and _has_corners_inside(leader.vectors):
        _ambiguous(parts, "where the corners begin")
    return leader


def _has_corners_inside(values: Array) -> bool:
    """Whether a page starts later on, followed by its border points if there is room for any."""
    for start in range(1, values.shape[1] - 7):
        corners, borders = values[:, start : start + 8], values[:, start + 8 : start + 16]
        outlined = borders.shape[1] == _BORDER_STEP and on_outline(corners, borders).all()
        if (outlined or values.shape[1] < 16) and is_page(corners):
            return True
    return False


def _border_width(corners: Array, values: Array) -> int:
    """How many of the first values are points on the document's outline, if that is clear."""
    whole = values.shape[1] // _BORDER_STEP * _BORDER_STEP
    if not whole or not is_page(corners):
        return 0
    near = on_outline(corners, values[:, :whole]).reshape(-1, 4).sum(axis=1) >= 3
    width = int(np.argmin([*near, False])) * _BORDER_STEP
    trails_off = width < whole and are_coordinates(values[:, width : width + _BORDER_STEP])
    return 0 if trails_off else width


def _borders_by_width(
    parts: Sequence[Part], leader: Part, pieces: dict[Part, Array]
) -> dict[Part, int]:
    """The border head of a model whose values do not show one, as untrained weights do not."""
    widths = {part: values.shape[1] for part, values in pieces.items() if values.shape[1]}
    for part, width in widths.items():
        if 0 <= width - _AUTHORS_BORDERS < _BORDER_STEP:
            return {part: _AUTHORS_BORDERS}
    like_points = [
        part
        for part, width in widths.items()
        if width >= _BORDER_STEP and are_coordinates(pieces[part][:, :_BORDER_STEP])
    ]
    doubtful = [
        part
        for part, width in widths.items()
        if not part.is_softmax
        and width >= _BORDER_STEP
        and (width % _BORDER_STEP == 0 or part is leader or part in like_points)
    ]
    trained = is_page(leader.vectors[:, :8])
    if not doubtful or (trained and len(widths) == 1 and not like_points):
        return {}
    (part, *others), three_heads = doubtful, len(widths) == 2 and leader.width == 8
    if three_heads and not (trained or others or part.width % _BORDER_STEP) and part in like_points:
        return {part: part.width}
    _ambiguous(parts, "which values are border points and which are classes")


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
