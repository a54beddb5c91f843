"""Works out what each column of a table holds, from the header or else the number of columns."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ldrdeploy.core.errors import DataError
from ldrdeploy.data.labels import corner_name, plain
from ldrdeploy.data.numbers import is_nothing, parse
from ldrdeploy.geometry import CORNER_NAMES

_HEADINGS = {
    "image": "image imagepath imagefile imagename imagefilename img imgpath imgname filename "
    "filepath file path photo name video frame",
    "class": "class classid classindex label category classname modeltypename type",
    "clip": "clip clipid clipname videoid videoname video sequence",
    "frame": "frame frameindex framenumber",
    "width": "imagewidth imgwidth imgw",
    "height": "imageheight imgheight imgh",
}
"""Each field's headings, the likeliest first."""


@dataclass(frozen=True)
class Columns:
    width: int
    coordinates: Sequence[int]
    fields: dict[str, int]
    own_corners: bool
    weights: Sequence[int] = ()
    """The columns of per-coordinate weights, which only the LDRNet authors' format has."""
    smartdoc: bool = False


def is_header(cells: Sequence[str]) -> bool:
    return sum(_coordinate(cell) is not None for cell in cells) >= 4


def from_header(cells: Sequence[str], origin: str) -> Columns:
    headings = [_heading(cell) for cell in cells]
    fields = {
        field: headings.index(known[0])
        for field, spellings in _HEADINGS.items()
        if (known := [spelling for spelling in spellings.split() if spelling in headings])
    }
    found = [_coordinate(cell) for cell in cells]
    named = any(name and name[:2] in CORNER_NAMES for name in found)
    corners = CORNER_NAMES if named else "0123" if "0_x" in found else "1234"
    wanted = [f"{corner}_{axis}" for corner in corners for axis in "xy"]
    for name in wanted:
        if found.count(name) != 1:
            spelt = name if named else name[-1] + name[0]
            raise DataError(f"{origin} has {found.count(name)} columns for {spelt}; it needs one.")
    if "image" not in fields:
        raise DataError(f"{origin} has no column named image.")
    coordinates = [found.index(name) for name in wanted]
    return Columns(len(cells), coordinates, fields, named, smartdoc="bgname" in headings)


def from_width(cells: Sequence[str], origin: str) -> Columns:
    """The columns of a table without a header: a name, 8 coordinates and perhaps a class.

    The LDRNet authors' format has 8 weights before the classes.
    """
    if len(cells) in (9, 10):
        fields = {"image": 0, "class": 9} if len(cells) == 10 else {"image": 0}
        return Columns(len(cells), range(1, 9), fields, own_corners=False)
    weights = [0 if is_nothing(cell) else parse(cell) for cell in cells[9:17]]
    if len(cells) >= 17 and all(weight is not None and weight <= 10 for weight in weights):
        fields = {"image": 0, "class": 17} if len(cells) > 17 else {"image": 0}
        return Columns(len(cells), range(1, 9), fields, own_corners=True, weights=range(9, 17))
    raise DataError(
        f"{origin}: {cells[0]} has {len(cells) - 1} values; a document needs 8 (x, y for four "
        "corners), then perhaps 8 weights, and a class. Other columns need a header, and decimal "
        "commas need another separator."
    )


def _heading(cell: str) -> str:
    """A heading in its plain form, without any unit in brackets."""
    return plain(re.sub(r"[(\[]\D*[)\]]", "", cell))


def _coordinate(cell: str) -> str | None:
    """The standard name of a coordinate: `tl_x` for `Top-left X` or `xtl`, and `1_x` for `p1_x`."""
    heading = _heading(cell)
    for axis, rest in ((heading[-1:], heading[:-1]), (heading[:1], heading[1:])):
        number = re.fullmatch(r"(?:p|pt|point|corner|c)?([0-4])", rest)
        if axis in ("x", "y") and (corner := number[1] if number else corner_name(rest)):
            return f"{corner}_{axis}"
    return None
