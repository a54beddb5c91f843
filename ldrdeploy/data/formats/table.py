"""A row for each frame: a plain CSV, SmartDoc's metadata.csv, or the LDRNet authors' format."""

from dataclasses import replace
from itertools import dropwhile

from ldrdeploy.core.errors import DataError
from ldrdeploy.data.files import is_media
from ldrdeploy.data.formats.columns import Columns, from_header, from_width, is_header
from ldrdeploy.data.label_file import TITLE_LINES, LabelFile
from ldrdeploy.data.labels import Label, Shape
from ldrdeploy.data.numbers import Numbers, is_nothing, parse
from ldrdeploy.data.video import is_video

_SEPARATORS = "\t;|, "
"""The separators to try. Those that can also occur inside a cell come last."""


def read(source: LabelFile) -> list[Label] | None:
    separator = _separator(source)
    if separator is None:
        return None
    rows = list(source.rows(source.lines, separator))
    header = next((row for row in rows[:TITLE_LINES] if is_header(row[1])), None)
    if header:
        columns = from_header(header[1], header[0])
        rows = [row for row in rows if row[1] != header[1]]
    else:
        rows = [(origin, _trimmed(cells)) for origin, cells in rows]
        origin, cells = next(row for row in rows if _is_frame(row[1]))
        widest = max((cells for _, cells in rows if _is_frame(cells)), key=len)
        columns = from_width(widest if len(cells) == 9 and len(widest) == 10 else cells, origin)
    numbers = Numbers(cell for _, cells in rows for cell in cells)
    labels = []
    for origin, cells in rows:
        if not _is_remark(cells, columns):
            labels.append(_label(source, origin, cells, columns, numbers))
        elif labels:
            source.notes.add("Rows that are not labels were passed over", origin)
    if any(label.class_index == 0 and shape.is_drawn for label in labels for shape in label.shapes):
        finding = 'Class 0 has corners, so it is not "no document", and classes are only names'
        source.notes.add(finding, source.name)
        return [replace(label, class_index=None) for label in labels]
    return labels


def _separator(source: LabelFile) -> str | None:
    """The separator that splits an early line into a header, or else into a frame's row."""
    start = [line for line in source.lines[: 10 * TITLE_LINES] if line.strip()][:TITLE_LINES]
    for test in (is_header, _is_frame):
        for separator in _SEPARATORS:
            lines = (line[:10_000] for line in start if separator in line)
            if any(test(row) for line in lines for _, row in source.rows([line], separator)):
                return separator
    return None


def _trimmed(cells: list[str]) -> list[str]:
    """A row without the empty cells at its start and end."""
    cells = list(dropwhile(lambda cell: not cell, cells))
    return cells[: max(index for index, cell in enumerate(cells) if cell) + 1]


def _is_frame(cells: list[str]) -> bool:
    name, *values = _trimmed(cells)
    return is_media(name) and len(values) > 4 and all(parse(v) is not None for v in values[:5])


def _is_remark(cells: list[str], columns: Columns) -> bool:
    """A title, a comment or a footer: it names no image, and has too few numbers for a label."""
    first = next(cell for cell in cells if cell)
    if first.startswith(("# ", "//")) and not is_media(first.lstrip("/")):
        return True
    if len(cells) == columns.width and parse(cells[columns.fields.get("class", -1)]) == 0:
        return False
    return not any(map(is_media, cells)) and sum(parse(cell) is not None for cell in cells) < 4


def _label(
    source: LabelFile, origin: str, cells: list[str], columns: Columns, numbers: Numbers
) -> Label:
    if any(cells[columns.width :]):
        raise DataError(
            f"{origin} has {len(cells)} cells, where {columns.width} are expected. "
            "Put quotes round a name or a number that holds the separator."
        )
    cells = cells + [""] * (columns.width - len(cells))
    field = {name: cells[index] for name, index in columns.fields.items()}
    image, kind = field["image"], field.get("class", "")
    values = [cells[index] for index in columns.coordinates if not is_nothing(cells[index])]
    if not image:
        raise DataError(f"{origin} names no image.")
    if len(values) not in (0, 8):
        raise DataError(
            f"{origin}: {image} has {len(values)} coordinates; "
            "a document needs 8 (x, y for four corners)."
        )
    number = parse(kind)
    index = numbers.whole(kind, origin) if number is not None and number >= 0 else None
    shapes = []
    # The LDRNet authors' format has coordinates on every line, so only class 0 marks a frame
    # without a document.
    if values and not (columns.weights and index == 0):
        name = kind if index is None else str(index)
        shapes = [Shape(numbers.points(values, origin), name, columns.own_corners)]
    size = numbers.size(field.get("width"), field.get("height"), origin)
    framed = is_video(image) and "frame" in field
    position = numbers.whole(field["frame"], origin) if framed else None
    folder = image.replace("\\", "/").rpartition("/")[0]
    clip = folder if columns.smartdoc else field.get("clip", "")
    return Label(source.path, origin, image, shapes, size, position, clip, index)
