"""The Swift sources around the models."""

import hashlib
import shutil
from collections.abc import Mapping
from pathlib import Path

from ldrdeploy.codegen.templates import render, resize_facts
from ldrdeploy.core.packaging import Packaging
from ldrdeploy.core.resources import TARGET_SOURCES
from ldrdeploy.graph import Graph
from ldrdeploy.targets.ios import profiles

_COMMON = ("DocumentLocator", "Filter", "ModelVariant", "PixelBuffers", "Resampling")


def write_package(
    graph: Graph, models: Mapping[str, Path], packaging: Packaging, folder: Path, resize: str
) -> None:
    """Write Package.swift and the module's sources, given each variant's saved model."""
    module = folder / "Sources" / packaging.name
    for stem in (*_COMMON, *(["Mask"] if "mask" in graph.outputs else ["Corners", "Document"])):
        source = TARGET_SOURCES / "ios" / "package" / "Sources" / f"{stem}.swift"
        shutil.copyfile(source, module / source.name)
    render(
        "ios/package/Package.swift.jinja",
        folder / "Package.swift",
        graph,
        packaging,
        min_macos=profiles.macos_like(packaging.min_ios),
    )
    render(
        "ios/package/Sources/Model.swift.jinja",
        module / "Model.swift",
        graph,
        packaging,
        cases={variant: _camel_case(variant) for variant in models},
        files={variant: (path.stem, _digest(path)) for variant, path in models.items()},
        profiles=profiles.device_profiles(),
        **resize_facts(resize),
    )


def _camel_case(variant: str) -> str:
    first, *rest = variant.split("-")
    return first + "".join(word.title() for word in rest)


def _digest(package: Path) -> str:
    """A hash for the compiled model's name in an app's cache, so that updates replace it."""
    files = sorted(path for path in package.rglob("*") if path.is_file())
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()[:16]
