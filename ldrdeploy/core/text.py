"""Text that comes from the user's files, made safe to store and to show.

A file's name can hold bytes that are not UTF-8, which Python keeps as lone surrogates. Any name can
hold control characters, which a terminal would obey. Both are written out as escapes, like `\\xe7`.
"""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any, TypeVar

Value = TypeVar("Value")

_SURROGATES = "\ud800-\udfff"
_LINE_AND_DIRECTION_MARKS = "\u2028\u2029\u202a-\u202e\u2066-\u2069"
_UNENCODABLE = re.compile(f"[{_SURROGATES}]")
_UNPRINTABLE = re.compile(f"[\x00-\x1f\x7f-\x9f{_LINE_AND_DIRECTION_MARKS}{_SURROGATES}]")


def printable(text: str) -> str:
    """`text` as one line that a terminal shows and does not act on."""
    return _UNPRINTABLE.sub(_escape, text)


def encodable(value: Value) -> Value:
    """`value` with every string in it fit for UTF-8, through containers and records."""
    return _encodable(value)


def _encodable(value: Any) -> Any:
    from pydantic import BaseModel

    if isinstance(value, str):
        return _UNENCODABLE.sub(_escape, value) if _UNENCODABLE.search(value) else value
    if isinstance(value, BaseModel):
        return value.model_copy(update=_encodable(vars(value)))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        names = [field.name for field in dataclasses.fields(value) if field.init]
        return dataclasses.replace(value, **{n: _encodable(getattr(value, n)) for n in names})
    if isinstance(value, Mapping):
        return {_encodable(key): _encodable(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_encodable, value))
    return value


def _escape(match: re.Match[str]) -> str:
    code = ord(match[0])
    if 0xDC80 <= code <= 0xDCFF:  # This is how Python keeps a byte that it could not decode.
        return f"\\x{code - 0xDC00:02x}"
    return match[0].encode("unicode_escape").decode()
