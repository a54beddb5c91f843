"""Tables as CSV that a spreadsheet opens rightly, and never runs."""

import csv
import io
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any


def as_csv(columns: Sequence[str], records: Iterable[Mapping[str, Any]]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, columns)
    writer.writeheader()
    writer.writerows({key: _inert(value) for key, value in one.items()} for one in records)
    # The mark tells spreadsheets that this is UTF-8.
    return "\ufeff" + text.getvalue()


def _inert(value: Any) -> Any:
    """A cell. A spreadsheet would run text that starts like a formula."""
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:z.8g}"
    formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if formula else value
