"""Writing and reading .mlpackage folders."""

import json
import shutil
import tempfile
import uuid
from pathlib import Path
from typing import Any

from ldrdeploy.targets.ios.coreml import builder_lock, coremltools, milproto

_DATE = "com.github.apple.coremltools.conversion_date"
_MANIFEST = "Manifest.json"
_SPECIFICATION = Path("Data/com.apple.CoreML/model.mlmodel")
_WEIGHTS = _SPECIFICATION.parent / "weights"


def save(model: "coremltools.models.MLModel", package: Path) -> None:
    """Save `model` reproducibly.

    coremltools' own `save` writes the date and random identifiers, and makes the files readable
    only by their owner.
    """
    (package / _WEIGHTS).mkdir(parents=True)
    for weights in Path(model.weights_dir).iterdir():
        shutil.copyfile(weights, package / _WEIGHTS / weights.name)
    specification = model.get_spec()
    del specification.description.metadata.userDefined[_DATE]
    _write_specification(specification, package)

    manifest = json.loads(Path(model.package_path, _MANIFEST).read_bytes())
    items = manifest["itemInfoEntries"]
    keys = {key: str(uuid.uuid5(uuid.NAMESPACE_URL, item["path"])) for key, item in items.items()}
    manifest["itemInfoEntries"] = {keys[key]: item for key, item in items.items()}
    manifest["rootModelIdentifier"] = keys[manifest["rootModelIdentifier"]]
    (package / _MANIFEST).write_text(json.dumps(manifest, indent=4, sort_keys=True), "utf-8")


def write_tensor_twin(package: Path, destination: Path) -> Path:
    """Copy a package so that it takes float32 [1, 3, H, W], 0 to 255, in place of an image.

    The program and weights stay as they are. The copy is needed for runs on a phone, to which
    coremltools cannot send an image.
    """
    shutil.copytree(package, destination, copy_function=shutil.copyfile)
    specification = read_specification(package)
    (feature,) = specification.description.input
    shape = [1, 3, feature.type.imageType.height, feature.type.imageType.width]
    array = feature.type.multiArrayType
    array.dataType = array.FLOAT32
    array.shape.extend(shape)
    _write_specification(specification, destination)
    return destination


def read_specification(package: Path) -> Any:
    """The package's Model message."""
    return coremltools.proto.Model_pb2.Model.FromString((package / _SPECIFICATION).read_bytes())


def read_program(package: Path) -> Any:
    """The package's MIL function with its weights, type-checked by coremltools."""
    specification = read_specification(package)
    version = specification.specificationVersion
    # coremltools takes only UTF-8 paths, and the package's need not be one.
    with builder_lock, tempfile.TemporaryDirectory() as scratch:
        (weights := Path(scratch, "weights")).symlink_to(package.absolute() / _WEIGHTS)
        return milproto.load(specification, version, str(weights)).functions["main"]


def _write_specification(specification: Any, package: Path) -> None:
    (package / _SPECIFICATION).write_bytes(specification.SerializeToString(deterministic=True))
