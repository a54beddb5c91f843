"""The sources around the models: a Swift module, and the core as a C module that it calls."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

from ldrdeploy.codegen import portable
from ldrdeploy.codegen.library import sources
from ldrdeploy.codegen.templates import render
from ldrdeploy.core.packaging import Packaging
from ldrdeploy.graph import Graph
from ldrdeploy.targets.ios import profiles

_COMMON = (
    *("Core", "DocumentLocator", "DocumentTracker", "Frames", "Loading", "LocatedDocument"),
    *("ModelVariant", "Rectifying"),
)


def write_package(
    graph: Graph, models: Mapping[str, Path], packaging: Packaging, folder: Path, resize: str
) -> None:
    """Write Package.swift and both modules' sources, given each variant's saved model."""
    module = folder / "Sources" / packaging.name
    for stem in (*_COMMON, *(["Mask"] if "mask" in graph.outputs else [])):
        sources.write(f"ios/package/Sources/{stem}.swift", graph, packaging, module)
    core = module.with_name(f"{packaging.name}FrameCore")
    portable.write_core(graph, packaging, resize, core / "core.c", core / "include")
    sources.write("ios/package/Core/ldrnet_bgra.h", graph, packaging, core / "include")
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
        resize=resize,
    )


def _camel_case(variant: str) -> str:
    first, *rest = variant.split("-")
    return first + "".join(word.title() for word in rest)


def _digest(package: Path) -> str:
    """A hash for the compiled model's name in an app's cache, so that updates replace it."""
    files = sorted(path for path in package.rglob("*") if path.is_file())
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()[:16]
