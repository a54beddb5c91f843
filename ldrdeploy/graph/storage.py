"""Saves a float or quantized graph in one file, and loads it back exactly.

The file is a zip archive, as numpy's `.npz` is: `graph.json` holds the structure, and refers to
the arrays beside it by number. Equal graphs give equal bytes, and loading runs no stored code.
"""

import dataclasses
import json
import typing
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ldrdeploy.core.errors import InputError
from ldrdeploy.graph import ops
from ldrdeploy.graph.structure import Graph, Node, Quantization, Shape

FORMAT = 1
_STRUCTURE = "graph.json"
_TYPES = {
    kind.__name__: kind
    for kind in (Graph, Node, Quantization, Shape, ops.IntegerWeights, *typing.get_args(ops.Op))
}


def save_graph(graph: Graph, path: Path) -> None:
    arrays: list[NDArray[Any]] = []
    structure = json.dumps({"format": FORMAT, "graph": _encode(graph, arrays)})
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_STRUCTURE), structure)
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w") as member:
                np.save(member, np.ascontiguousarray(array), allow_pickle=False)


def load_graph(path: Path) -> Graph:
    try:
        with zipfile.ZipFile(path) as archive:
            stored = json.loads(archive.read(_STRUCTURE))
            if stored["format"] != FORMAT:
                raise InputError(
                    f"{path} has format {stored['format']!r}, and this ldrdeploy reads format "
                    f"{FORMAT}. Use the version that wrote it, or make it again."
                )
            return _decode(stored["graph"], archive)
    except (OSError, zipfile.BadZipFile, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a whole ldrdeploy graph ({error}).") from error


def _encode(value: Any, arrays: list[NDArray[Any]]) -> Any:
    if isinstance(value, np.ndarray):
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if isinstance(value, Shape):
        return {"type": "Shape", "fields": _encode(value._asdict(), arrays)["mapping"]}
    if dataclasses.is_dataclass(value):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return {"type": type(value).__name__, "fields": _encode(fields, arrays)["mapping"]}
    if isinstance(value, dict):
        return {"mapping": {key: _encode(item, arrays) for key, item in value.items()}}
    if isinstance(value, tuple | list):
        return [_encode(item, arrays) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _decode(value: Any, archive: zipfile.ZipFile) -> Any:
    match value:
        case {"array": number}:
            with archive.open(f"{number}.npy") as member:
                return np.lib.format.read_array(member, allow_pickle=False)
        case {"type": name, "fields": fields}:
            return _TYPES[name](**_decode({"mapping": fields}, archive))
        case {"mapping": dict(items)}:
            return {key: _decode(item, archive) for key, item in items.items()}
        case list():
            return tuple(_decode(item, archive) for item in value)
    return value
