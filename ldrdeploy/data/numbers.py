"""Coordinates as people write them: 1234.5, 1234,5, 1,234.5, 1.234,5 or 1 234,5."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from ldrdeploy.core.errors import DataError
from ldrdeploy.geometry import Points, Size

_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d?[.,]\d{3}")
"""No image is 100,000 pixels wide, so 123,456 can only be a decimal."""
_NUMBER = re.compile(
    r"""(?P<whole> [-+]?
            (?: \d{1,3} (?P<group> [ '\u2019] | ,(?=...\.) | \.(?=...,) ) \d{3} | \d* ))
        (?: (?P<mark> [.,]) (?P<part> \d*) )?
        (?P<power> e [-+]? \d+)?""",
    re.IGNORECASE | re.VERBOSE,
)
_NOTHING = frozenset({"", "nan", "na", "n/a", "#n/a", "null", "none", "-", "\u2013", "\u2014"})


class Numbers:
    """Reads the numbers of one file. An ambiguous one, such as 1,234, is decided by the others."""

    def __init__(self, cells: Iterable[str]) -> None:
        self._cells = cells

    def __call__(self, cell: object, origin: str) -> float:
        text = str(cell).strip()
        if isinstance(cell, str) and _MAYBE_THOUSANDS.fullmatch(text):
            self._check_decimal(text, origin)
        value = parse(text)
        if value is None:
            raise DataError(f"{origin}: {text[:40]!r} is not a number.")
        return value

    def points(self, cells: Sequence[object], origin: str) -> Points:
        """Read points from cells in the order x, y, x, y and so on."""
        if len(cells) % 2:
            raise DataError(f"{origin} has {len(cells)} coordinates, which are not x, y pairs.")
        return np.array([self(cell, origin) for cell in cells]).reshape(-1, 2)

    def pairs(self, pairs: Iterable[Sequence[object]], origin: str) -> Points:
        """Read points from (x, y) pairs of cells."""
        return self.points([value for x, y in pairs for value in (x, y)], origin)

    def whole(self, cell: object, origin: str) -> int:
        value = self(cell, origin)
        if value < 0 or not value.is_integer():
            raise DataError(f"{origin}: {cell} is not a whole number from 0 up.")
        return int(value)

    def size(self, width: object, height: object, origin: str) -> Size | None:
        """An image's size, where the label gives one."""
        size = self.whole(width or 0, origin), self.whole(height or 0, origin)
        return size if all(size) else None

    def _check_decimal(self, text: str, origin: str) -> None:
        if text[-4] not in self._decimal_marks:
            raise DataError(
                f"{origin}: {text} could be a decimal or {text[:-4]}{text[-3:]}. "
                "Save the file without thousands separators, and with a point for decimals."
            )

    @cached_property
    def _decimal_marks(self) -> set[str]:
        clear = (cell for cell in self._cells if not _MAYBE_THOUSANDS.fullmatch(cell))
        return {match["mark"] for cell in clear if (match := _NUMBER.fullmatch(cell))}


ungrouped = Numbers(["0.0", "0,0"])
"""The reader for formats that only programs write, which never have thousands separators."""


def parse(text: str) -> float | None:
    """A finite number, in which a lone point or comma is the decimal mark."""
    match = _NUMBER.fullmatch(unicodedata.normalize("NFKC", text).replace("\u2212", "-"))
    if not match or not (match["whole"].strip("+-") or match["part"]):
        return None
    whole = match["whole"].replace(match["group"], "") if match["group"] else match["whole"]
    value = float(f"{whole}.{match['part'] or 0}{match['power'] or ''}")
    return value if abs(value) < 1e9 else None


def is_nothing(cell: str) -> bool:
    return cell.lower() in _NOTHING
