"""The label formats. A reader returns a file's labels, or None if the content is not its own."""

from collections.abc import Callable

from ldrdeploy.core.errors import DataError
from ldrdeploy.data.formats import (
    coco,
    cvat,
    label_studio,
    labelme,
    midv,
    smartdoc,
    table,
    via,
    yolo,
)
from ldrdeploy.data.labels import Label
from ldrdeploy.data.source import Source

READERS: dict[str, Callable[[Source], list[Label] | None]] = {
    "COCO": coco.read,
    "LabelMe": labelme.read,
    "MIDV": midv.read,
    "VIA": via.read,
    "CVAT": cvat.read,
    "SmartDoc XML": smartdoc.read,
    "CSV": table.read,
    "Label Studio": label_studio.read,
    yolo.NAME: yolo.read,
}


def recognise(source: Source) -> tuple[str, list[Label]] | None:
    """The name of a file's format, and its labels."""
    for name, read in READERS.items():
        try:
            labels = read(source)
        except KeyError as error:
            raise DataError(f"{source.name} looks like {name}, but lacks {error}.") from None
        except (AttributeError, IndexError, TypeError, ValueError) as error:
            raise DataError(f"{source.name} looks like {name}, but is not: {error}.") from None
        if labels is not None:
            return name, labels
    return None
