"""The label formats. Each reader returns a file's labels, or None for a file of another format."""

import logging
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
from ldrdeploy.data.label_file import LabelFile
from ldrdeploy.data.labels import Label

logger = logging.getLogger(__name__)

READERS: dict[str, Callable[[LabelFile], list[Label] | None]] = {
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


def recognise(source: LabelFile) -> tuple[str, list[Label]] | None:
    """The name of a file's format, and its labels."""
    for name, read in READERS.items():
        try:
            labels = read(source)
        except KeyError as error:
            raise DataError(f"{source.name} looks like {name}, but lacks {error}.") from None
        except (AttributeError, IndexError, TypeError, ValueError) as error:
            raise DataError(f"{source.name} looks like {name}, but is not: {error}.") from None
        if labels is not None:
            logger.debug("Read %s as %s: %d labels", source.name, name, len(labels))
            return name, labels
    logger.debug("%s is in none of the label formats", source.name)
    return None
