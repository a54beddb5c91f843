"""A file that may hold labels, parsed once for all the readers that look at it."""

import csv
import gzip
import json
import re
import zlib
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from ldrdeploy.core.errors import DataError
from ldrdeploy.data.labels import Notes

MAX_LABEL_BYTES = 256 << 20
"""This is generous: the labels of SmartDoc's 25,000 frames take 5 MB."""
TITLE_LINES = 100
"""How far down a table's header is looked for."""

Row = tuple[str, list[str]]
"""A row of a table: its place in the file, for messages, and its cells."""


class UnreadableFile(DataError):
    """A file whose syntax is broken, so that it is not known whether it holds labels."""


class LabelFile:
    """A file's content as `json`, `xml` or `lines`. The forms that do not apply are empty.

    JSON's keys, and XML's tags and attribute names, are in lower case.
    """

    def __init__(self, path: Path, name: str, notes: Notes) -> None:
        self.path = path
        self.name = name
        self.notes = notes

    @cached_property
    def json(self) -> dict[str, Any]:
        return self._json if isinstance(self._json, dict) else {}

    @cached_property
    def json_records(self) -> list[dict[str, Any]]:
        """The objects of a JSON array, or the one object that the file holds."""
        entries = self._json if isinstance(self._json, list) else [self._json]
        return [entry for entry in entries if isinstance(entry, dict)]

    def csv_rows(self, column: str) -> list[dict[str, str]]:
        """The rows of a labelling tool's own CSV, or none unless its header has `column`."""
        heading = re.compile(rf'([,;\t]) *"?{column}\b', re.IGNORECASE)
        for start, line in enumerate(self.lines[:TITLE_LINES]):
            if header := heading.search(line):
                names, *rows = (cells for _, cells in self.rows(self.lines[start:], header[1]))
                padded = (cells + [""] * len(names) for cells in rows)
                return [_with_lower_keys(zip(names, cells, strict=False)) for cells in padded]
        return []

    def rows(self, lines: Sequence[str], separator: str) -> Iterator[Row]:
        """Some of the file's lines as a table, without its empty rows."""
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        try:
            for row in reader:
                cells = [cell.strip().strip("\ufeff\u200b") for cell in row]
                if any(cells):
                    yield f"{self.name}, line {reader.line_num}", cells
        except csv.Error as error:
            raise UnreadableFile(f"{self.name}, line {reader.line_num}: {error}.") from None

    @cached_property
    def xml(self) -> ElementTree.Element:
        if self._opening != b"<":
            return ElementTree.Element("")
        try:
            root = ElementTree.fromstring(self._bytes)
        except (ElementTree.ParseError, ValueError, LookupError) as error:
            raise UnreadableFile(f"{self.name} is not valid XML: {error}.") from None
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2].lower()
            element.attrib = _with_lower_keys(element.items())
        return root

    @cached_property
    def lines(self) -> list[str]:
        return [] if self._opening in (b"{", b"<") else self.text.splitlines(keepends=True)

    @property
    def is_blank(self) -> bool:
        return not self._opening

    @cached_property
    def _opening(self) -> bytes:
        return self._bytes.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n")[:1]

    @cached_property
    def _json(self) -> Any:
        if self._opening != b"{" and self.path.suffix.lower() != ".json":
            return None
        try:
            return parse_json(self.text)
        except (ValueError, RecursionError) as error:
            raise UnreadableFile(f"{self.name} is not valid JSON: {error}.") from None

    @cached_property
    def text(self) -> str:
        try:
            return self._bytes.decode(json.detect_encoding(self._bytes))
        except UnicodeDecodeError:
            raise UnreadableFile(
                f"{self.name} is not Unicode text. Save it as UTF-8 (in a spreadsheet: CSV UTF-8)."
            ) from None

    @cached_property
    def _bytes(self) -> bytes:
        try:
            size = self.path.stat().st_size
            if size <= MAX_LABEL_BYTES and self.path.suffix.lower() == ".gz":
                with gzip.open(self.path) as file:
                    size = len(content := file.read(MAX_LABEL_BYTES + 1))
            elif size <= MAX_LABEL_BYTES:
                content = self.path.read_bytes()
        except (OSError, EOFError, zlib.error) as error:
            raise UnreadableFile(f"{self.name} cannot be read: {error}.") from None
        if size > MAX_LABEL_BYTES:
            raise UnreadableFile(
                f"{self.name} is over the limit of {MAX_LABEL_BYTES >> 20} MB for a label file."
            )
        return content


def parse_json(text: str) -> Any:
    """JSON with its keys in lower case."""
    return json.loads(text, object_pairs_hook=_with_lower_keys)


def _with_lower_keys(pairs: Any) -> dict[str, Any]:
    return {key.strip().lower(): value for key, value in pairs}
