"""Renders a library's source files under the names that the user chose.

The files are written with the default names, so that they read as most users will see them.
"""

import re
from collections.abc import Sequence
from pathlib import Path

from ldrdeploy.codegen.library import toolchain
from ldrdeploy.codegen.templates import fill
from ldrdeploy.core.packaging import Packaging
from ldrdeploy.core.resources import TARGET_SOURCES
from ldrdeploy.graph import Graph

HEADER = "native/ldrnet.h.jinja"


def renamed(text: str, packaging: Packaging) -> str:
    """`text` with the name and the Java package replaced, in each of their spellings."""
    changes = dict(zip(_spellings(Packaging()), _spellings(packaging), strict=True))
    return re.sub("|".join(map(re.escape, changes)), lambda found: changes[found[0]], text)


def render(source: str, graph: Graph, packaging: Packaging, **facts: object) -> str:
    """A file below targets/, renamed, and filled in for this model if it is a template."""
    text = renamed((TARGET_SOURCES / source).read_text("utf-8"), packaging)
    return fill(text, graph, packaging, **facts) if source.endswith(".jinja") else text


def write(source: str, graph: Graph, packaging: Packaging, folder: Path, **facts: object) -> Path:
    """`render` it into `folder`."""
    path = folder / renamed(Path(source).name.removesuffix(".jinja"), packaging)
    folder.mkdir(parents=True, exist_ok=True)
    path.write_text(render(source, graph, packaging, **facts), "utf-8")
    return path


def compile_c(
    names: Sequence[str],
    graph: Graph,
    packaging: Packaging,
    triple: str,
    folder: Path,
    **facts: object,
) -> list[Path]:
    """Write these headers and C files into `folder`, and make an object of each C file."""
    paths = [write(name, graph, packaging, folder, **facts) for name in (HEADER, *names)]
    return [
        toolchain.compile_c(Path(path.name), triple, path.with_suffix(".o"))
        for path in paths
        if path.suffix == ".c"
    ]


def _spellings(packaging: Packaging) -> tuple[str, ...]:
    name, package = packaging.name, packaging.java_package
    return package, package.replace(".", "/"), name, name.lower(), name.upper()
