"""The text that ships with a library or is compiled into it, under the names that the user chose.

It is all written for the default names, so that it reads and compiles as it stands.
"""

import re
from pathlib import Path
from typing import Any

import jinja2

from ldrdeploy.graph import Graph
from ldrdeploy.resources import TARGET_SOURCES
from ldrdeploy.targets.contract import Packaging

_TEMPLATES = jinja2.Environment(
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)


def renamed(text: str, packaging: Packaging) -> str:
    """`text` with the name and the Java package replaced, in each of their spellings."""
    changes = dict(zip(_spellings(Packaging()), _spellings(packaging), strict=True))
    return re.sub("|".join(map(re.escape, changes)), lambda found: changes[found[0]], text)


def render(source: str, graph: Graph, packaging: Packaging) -> str:
    """A file below targets/, filled in for this model and renamed."""
    mask = graph.outputs.get("mask")
    context: dict[str, Any] = {
        "image": graph.input.shape,
        "mask": mask and graph[mask].shape,
        "class_heads": graph.class_heads,
        "version": packaging.version,
    }
    template = renamed((TARGET_SOURCES / source).read_text(encoding="utf-8"), packaging)
    return _TEMPLATES.from_string(template).render(context)


def write(source: str, graph: Graph, packaging: Packaging, folder: Path) -> Path:
    """`render` it into `folder`."""
    path = folder / renamed(Path(source).name.removesuffix(".jinja"), packaging)
    folder.mkdir(parents=True, exist_ok=True)
    path.write_text(render(source, graph, packaging), encoding="utf-8")
    return path


def _spellings(packaging: Packaging) -> tuple[str, ...]:
    name, package = packaging.name, packaging.java_package
    return package, package.replace(".", "/"), name, name.lower(), name.upper()
