"""Reads an ONNX file. For a file of another kind, the error says how to convert it."""

import hashlib
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError, Message
from numpy.typing import NDArray
from onnx import external_data_helper, numpy_helper

from ldrdeploy.core.errors import ModelError
from ldrdeploy.importer.limits import MAX_MODEL_BYTES, MAX_NODES

_TF2ONNX = "Convert it with: python -m tf2onnx.convert {} --output model.onnx"
_SAVED_MODEL = "it is a TensorFlow SavedModel. " + _TF2ONNX.format("--saved-model FOLDER")
_KERAS = "it is a Keras model. " + _TF2ONNX.format("--keras FILE")
_PYTORCH = "it is a PyTorch checkpoint. Load it, and export the model with torch.onnx.export."
_SIGNATURES = (
    (0, b"version https://git-lfs", "it is a Git LFS pointer. Fetch the model with: git lfs pull"),
    (0, b"\x89HDF", _KERAS),
    (4, b"TFL3", "it is a LiteRT (TFLite) model. " + _TF2ONNX.format("--tflite FILE")),
    (4, b"ORTM", "it is in ONNX Runtime's own format. Use the .onnx file that it was made from."),
    (0, b"PK\x03\x04", "it is a zip archive. Unpack it, and give the .onnx file."),
    (0, b"\x1f\x8b", "it is a gzip archive. Unpack it, and give the .onnx file."),
    (0, b"<", "it is a web page or XML. Download the .onnx file itself."),
)
_SUFFIXES = {
    ".keras": _KERAS,
    ".pb": "it is a TensorFlow graph. " + _TF2ONNX.format("--graphdef FILE --inputs I --outputs O"),
    **dict.fromkeys((".pt", ".pth", ".ckpt", ".safetensors"), _PYTORCH),
}


def read_model(path: Path) -> tuple[onnx.ModelProto, int, str]:
    """The model with its external data loaded, and the size and SHA-256 of all that was read."""
    if (path / "saved_model.pb").is_file() or path.name == "saved_model.pb":
        raise ModelError(_SAVED_MODEL)
    if not path.is_file():
        raise ModelError(
            "it is not a file. Give the .onnx file." if path.exists() else "no such file."
        )
    _check_size(size := path.stat().st_size)
    model = _parse(path, content := path.read_bytes())
    if len(model.graph.node) > MAX_NODES:
        raise ModelError(f"it has {len(model.graph.node):,} nodes; the limit is {MAX_NODES:,}.")

    digest = hashlib.sha256(content)
    for tensor in filter(external_data_helper.uses_external_data, stored_tensors(model)):
        digest.update(data := _load_external(tensor, path.parent, size))
        size += len(data)
    return model, size, digest.hexdigest()


def stored_tensors(message: Message) -> Iterator[onnx.TensorProto]:
    """Every tensor below `message`: in attributes, branches and functions too."""
    if isinstance(message, onnx.TensorProto):
        yield message
    elif not isinstance(message, onnx.ValueInfoProto):
        for field, value in message.ListFields():
            if field.message_type:
                for child in [value] if isinstance(value, Message) else value:
                    yield from stored_tensors(child)


def read_tensor(tensor: onnx.TensorProto) -> NDArray[Any]:
    try:
        values = numpy_helper.to_array(tensor)
    except (ValueError, TypeError, KeyError) as error:
        raise ModelError(f"its weights {tensor.name!r} are damaged. Export it again.") from error
    # Minus infinity is how an attention mask hides a key.
    if values.dtype.kind == "f" and values.size > 1 and not (values < np.inf).all():
        raise ModelError(f"its weights {tensor.name!r} hold NaN or infinity. Did training diverge?")
    return values


def count_weights(graph: onnx.GraphProto) -> int:
    """Count the values in stored arrays.

    Integer arrays hold shapes and indices, and are skipped.
    """
    whole = (onnx.TensorProto.INT64, onnx.TensorProto.INT32)
    tensors = [t for t in stored_tensors(graph) if t.dims and t.data_type not in whole]
    return sum(math.prod(tensor.dims) for tensor in tensors)


def first_line(error: Exception) -> str:
    """A library's message, which may quote the model's names, made safe for a terminal."""
    return repr(str(error).strip().partition("\n")[0][:400])[1:-1]


def _parse(path: Path, content: bytes) -> onnx.ModelProto:
    try:
        model = onnx.load_model_from_string(content)
        # Protobuf returns a string field as bytes if it is not valid UTF-8, which is a sign of
        # damage.
        texts = [model.producer_version, *(n.op_type for n in model.graph.node)]
        texts += [node.domain for node in model.graph.node]
        if model.graph.output and model.opset_import and bytes not in map(type, texts):
            return model
    except DecodeError:
        pass
    if advice := _SUFFIXES.get(path.suffix.lower()):
        raise ModelError(advice)
    for offset, signature, advice in _SIGNATURES:
        if content.startswith(signature, offset):
            raise ModelError(advice)
    raise ModelError(
        f"it is cut off, or not ONNX ({len(content):,} bytes). Copy or export it again."
    )


def _load_external(tensor: onnx.TensorProto, folder: Path, size_so_far: int) -> bytes:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location = entries.get("location", "")
    try:
        file = (folder / location).resolve()
        if not file.is_relative_to(folder.resolve()):
            raise ModelError(
                f"its external data {location!r} lies outside the model's folder. Copy the data "
                "beside the model, or save the model as one file."
            )
        if not file.is_file():
            raise ModelError(
                f"its external data {location!r} is missing. Copy it beside the model."
            )
        offset = int(entries.get("offset", 0))
        available = file.stat().st_size - offset
        length = int(entries.get("length", available))
    except ValueError as error:
        raise ModelError(f"its external data {location!r} is described wrongly.") from error
    _check_size(size_so_far + length)
    if offset < 0 or not 0 <= length <= available:
        raise ModelError(f"its external data {location!r} is cut off. Copy it again.")
    with file.open("rb") as stream:
        stream.seek(offset)
        tensor.raw_data = data = stream.read(length)
    tensor.ClearField("external_data")
    tensor.ClearField("data_location")
    return data


def _check_size(size: int) -> None:
    if size > MAX_MODEL_BYTES:
        raise ModelError(f"it is past the limit of {MAX_MODEL_BYTES >> 20} MiB, weights included.")
