"""The Swift sources around the models."""

import hashlib
import shutil
from collections.abc import Mapping
from pathlib import Path

import jinja2

from ldrdeploy.graph import Graph
from ldrdeploy.resources import TARGET_SOURCES
from ldrdeploy.targets.contract import Packaging
from ldrdeploy.targets.ios import profiles

_TEMPLATES = TARGET_SOURCES / "ios" / "package"
_COMMON = ("DocumentLocator", "ModelVariant", "PixelBuffers", "Resampling")


def write_package(
    graph: Graph, models: Mapping[str, Path], packaging: Packaging, folder: Path
) -> None:
    """Write Package.swift and the module's sources, given each variant's saved model."""
    module = folder / "Sources" / packaging.name
    mask = graph[graph.outputs["mask"]].shape if "mask" in graph.outputs else None
    for stem in (*_COMMON, *(["Mask"] if mask else ["Corners", "Document"])):
        shutil.copyfile(_TEMPLATES / "Sources" / f"{stem}.swift", module / f"{stem}.swift")

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["case"] = _camel_case
    facts = {
        "name": packaging.name,
        "version": packaging.version,
        "min_ios": packaging.min_ios,
        "min_macos": profiles.macos_like(packaging.min_ios),
        "width": graph.input.shape.width,
        "height": graph.input.shape.height,
        "class_heads": list(graph.class_heads),
        "mask": mask,
        "files": {variant: (path.stem, _digest(path)) for variant, path in models.items()},
        "profiles": profiles.device_profiles(),
    }
    for template, path in (
        ("Package.swift.j2", folder / "Package.swift"),
        ("Sources/Model.swift.j2", module / "Model.swift"),
    ):
        path.write_text(templates.get_template(template).render(facts), "utf-8")


def _camel_case(variant: str) -> str:
    first, *rest = variant.split("-")
    return first + "".join(word.title() for word in rest)


def _digest(package: Path) -> str:
    """Names the compiled model in an app's cache, so that an update never runs the old one."""
    files = sorted(path for path in package.rglob("*") if path.is_file())
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()[:16]
