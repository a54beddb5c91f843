"""Recognises which outputs are corners, border points, classes, a mask or heatmaps.

Output names are never used. The evidence is each output's width, and the values that it gives on
the probe images of probing.py.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NoReturn

import numpy as np

from ldrdeploy.core.errors import ModelError
from ldrdeploy.importer.options import CORNER_UNITS, Head
from ldrdeploy.importer.parts import Part
from ldrdeploy.importer.units import evident_units
from ldrdeploy.importer.views import Array

_CORNERS = Head("corners", 8)
_MASK, _HEATMAPS = Head("mask", 1), Head("heatmaps", 4)
_AUTHORS_BORDERS = 192
_BORDER_STEP = 8
"""The width of a border head is a multiple of this: x and y of one point on each of four edges."""
_OUTLINE_TOLERANCE = 0.08
_MIN_THICKNESS = 0.15
_TOP_LEFT = 0.15


def recognise(parts: Sequence[Part]) -> list[Head]:
    """The heads that the outputs hold, in order. Raises `ModelError` if that is ambiguous."""
    units = _likely_units(parts)
    parts = [replace(part, units=units) for part in parts]
    vectors = [part for part in parts if not part.is_map]
    wide = [part for part in vectors if part.width >= 8]
    has_peaks = any(part.is_map and part.peaked.sum() >= 4 for part in parts)
    has_corners = any(is_page(part.vectors[:, :8]) for part in wide)
    if len(vectors) < len(parts) and (not wide or (has_peaks and not has_corners)):
        return _map_heads(parts)
    leader = _corner_part(parts)
    corners = leader.vectors[:, :8]
    pieces = {part: part.vectors[:, 8:] if part is leader else part.vectors for part in vectors}
    borders = {part: _border_width(corners, values, units) for part, values in pieces.items()}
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


def other_masks(parts: Sequence[Part], heads: Sequence[Head]) -> list[list[Head]]:
    """For a mask model, each layout that takes another channel of its maps for the mask."""
    if _MASK not in heads:
        return []
    taken = sum(head.width for head in heads[: heads.index(_MASK)])
    on_map = np.repeat([part.is_map for part in parts], [part.width for part in parts])
    return [_alone(_MASK, int(at), parts) for at in np.flatnonzero(on_map) if at != taken]


def remarks(parts: Sequence[Part], heads: Sequence[Head]) -> list[str]:
    """Notes for the user about a layout that was recognised automatically, without `--heads`."""
    if _HEATMAPS not in heads:
        return []
    notes = []
    if not all(part.is_map for part in parts):
        notes.append(
            "Presence comes from the heatmaps' peaks. To use the model's own scores instead, give "
            "them the role class in --heads."
        )
    if sum(part.peaked.sum() for part in parts if part.is_map) < 4:
        notes.append(
            "On drawn pages the four maps have no clear peaks. If they are a segmenter's classes, "
            "name the document's with --heads, as in --heads skip:1,mask:1,skip:2"
        )
    return notes


def _likely_units(parts: Sequence[Part]) -> str:
    """The units in which eight values at or near the start of a part form the corners of a page."""
    for start in range(_BORDER_STEP):
        wide = [part for part in parts if not part.is_map and part.width >= start + 8]
        found = {evident_units(part.vectors[:, start : start + 8], part.size) for part in wide}
        for units in CORNER_UNITS:
            if units in found:
                return units
    return "fraction"


def _map_heads(parts: Sequence[Part]) -> list[Head]:
    """Find the mask or the four heatmaps. All other outputs are skipped."""
    starts = {part: sum(other.width for other in parts[:n]) for n, part in enumerate(parts)}
    maps = [part for part in parts if part.is_map]
    if len(maps) == 1 and (only := maps[0]).width <= 2:
        channel = 0 if only.width == 1 or only.page_channel == 0 else 1
        return _alone(_MASK, starts[only] + channel, parts)

    # Narrower maps beside heatmaps are a mask or the document's edges.
    wide = [part for part in maps if part.width > 2]
    if [part.width for part in wide] == [4] and not _is_segmenter(wide[0]):
        return _alone(_HEATMAPS, starts[wide[0]], parts)
    if 4 <= sum(part.width for part in maps) <= 6 and (first := _first_peak(maps)) is not None:
        columns = [starts[part] + channel for part in maps for channel in range(part.width)]
        if columns[first + 3] == columns[first] + 3:
            return _alone(_HEATMAPS, columns[first], parts)
    _ambiguous(
        parts,
        "which map is the document's mask, or which four are its corners' heatmaps",
        "mask:1,skip:1 or --heads heatmaps:4,skip:1",
    )


def _first_peak(maps: Sequence[Part]) -> int | None:
    """The first of four neighbouring channels whose peaks form the corners of a page.

    Every other channel must be high over a far larger area, as a mask or an edge map is.
    """
    coverage = np.concatenate([part.coverage for part in maps])
    peaked = np.concatenate([part.peaked for part in maps])
    centres = np.concatenate([part.centres for part in maps], axis=1)
    for first in range(len(coverage) - 3):
        four = slice(first, first + 4)
        stand_out = (np.delete(coverage, four) > 3 * coverage[four].max()).all()
        if stand_out and peaked[four].all() and is_page(centres[:, four].reshape(-1, 8)):
            return first
    return None


def _is_segmenter(part: Part) -> bool:
    return part.is_softmax or (part.page_channel is not None and not part.peaked.all())


def _alone(head: Head, start: int, parts: Sequence[Part]) -> list[Head]:
    """The layout that has `head` at `start`, and skips all else."""
    rest = sum(part.width for part in parts) - start - head.width
    return [one for one in (Head("skip", start), head, Head("skip", rest)) if one.width]


def _corner_part(parts: Sequence[Part]) -> Part:
    """The part that begins with the corners."""
    wide = [part for part in parts if not part.is_map and part.width >= 8]
    if not wide:
        raise ModelError(
            f"its outputs ({_widths(parts)}) hold neither the 8 values of four corners nor a mask, "
            "nor heatmaps. If the corners span several outputs, say so with --heads, as in "
            "--heads corners:8"
        )
    exact = [part for part in wide if part.width == 8 and not part.is_softmax]
    pages = [part for part in wide if is_page(part.vectors[:, :8])]
    likely = [part for part in pages if part in exact] or pages
    # The midpoints of a page's edges also form a quadrilateral. They differ from the corners in
    # that they lie on another candidate's outline.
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
    """Whether the corners seem to start after the first value.

    If the output is wide enough for border points, they must follow the corners.
    """
    for start in range(1, values.shape[1] - 7):
        corners, borders = values[:, start : start + 8], values[:, start + 8 : start + 16]
        outlined = borders.shape[1] == _BORDER_STEP and on_outline(corners, borders).all()
        if (outlined or values.shape[1] < 16) and is_page(corners):
            return True
    return False


def _border_width(corners: Array, values: Array, units: str) -> int:
    """How many leading values are points on the document's outline, or 0 if that is unclear."""
    whole = values.shape[1] // _BORDER_STEP * _BORDER_STEP
    if not whole or not is_page(corners):
        return 0
    near = on_outline(corners, values[:, :whole]).reshape(-1, 4).sum(axis=1) >= 3
    width = int(np.argmin([*near, False])) * _BORDER_STEP
    trails_off = width < whole and are_coordinates(values[:, width : width + _BORDER_STEP], units)
    return 0 if trails_off else width


def _borders_by_width(
    parts: Sequence[Part], leader: Part, pieces: dict[Part, Array]
) -> dict[Part, int]:
    """Recognise the border head by its width alone.

    This is for models whose border points do not lie on the outline, such as untrained ones.
    """
    widths = {part: values.shape[1] for part, values in pieces.items() if values.shape[1]}
    for part, width in widths.items():
        if 0 <= width - _AUTHORS_BORDERS < _BORDER_STEP:
            return {part: _AUTHORS_BORDERS}
    like_points = [
        part
        for part, width in widths.items()
        if width >= _BORDER_STEP and are_coordinates(pieces[part][:, :_BORDER_STEP], part.units)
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
    results = [head for head in heads if head.role in ("corners", "mask", "heatmaps")]
    if results not in ([_CORNERS], [_MASK], [_HEATMAPS]):
        raise ModelError("--heads needs either corners:8 or mask:1 or heatmaps:4, once.")
    sides = np.repeat([part.values.shape[2:] for part in parts], [p.width for p in parts], axis=0)
    on_map = np.prod(sides, axis=1) > 1
    roles = np.repeat([head.role for head in heads], [head.width for head in heads])
    maps, vectors = np.isin(roles, ("mask", "heatmaps")), np.isin(roles, ("corners", "class"))
    if not on_map[maps].all() or on_map[vectors].any():
        raise ModelError(
            f"--heads mixes up maps and vectors: its outputs are {_widths(parts)}. Maps take the "
            "roles mask and heatmaps, and vectors the roles corners, borders and class."
        )
    if len(np.unique(sides[maps], axis=0)) > 1:
        raise ModelError(f"its four heatmaps differ in size: its outputs are {_widths(parts)}.")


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


def are_coordinates(values: Array, units: str) -> bool:
    """Whether most probes gave only values in or near the image. Trained logits range further.

    `values` have been converted from `units` to fractions. Logits that were mistaken for pixels
    also fall inside the image, but they all cluster at its top left.
    """
    if units == "pixels" and values.mean() < _TOP_LEFT:
        return False
    return bool(np.mean(_near_image(values)) > 0.5)


def is_page(corners: Array) -> bool:
    """Whether most probes gave four points that lie near the image and enclose a sizeable area."""
    points = corners.reshape(-1, 4, 2)
    offsets = points - points.mean(axis=1, keepdims=True)
    thickness = np.linalg.svd(offsets, compute_uv=False)[:, 1]
    return bool(np.mean(_near_image(corners) & (thickness > _MIN_THICKNESS)) > 0.5)


def on_outline(corners: Array, values: Array) -> Array:
    """For each (x, y) in `values`, whether it usually lies on an edge between two corners."""
    starts = corners.reshape(-1, 1, 4, 2).astype(np.float64)
    edges = np.roll(starts, -1, axis=2) - starts
    offsets = values.reshape(len(values), -1, 1, 2) - starts
    along = (offsets * edges).sum(-1) / np.maximum((edges**2).sum(-1), 1e-12)
    distances = np.linalg.norm(offsets - along.clip(0, 1)[..., None] * edges, axis=-1).min(-1)
    return np.mean(distances < _OUTLINE_TOLERANCE, axis=0) > 0.5


def _near_image(values: Array) -> Array:
    return np.abs(values - 0.5).max(axis=1) < 0.9
