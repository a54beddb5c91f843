"""The linux target: a library for each processor, a header, a CMake config and an example."""

from collections.abc import Mapping
from pathlib import Path

from ldrdeploy.codegen.library import sources
from ldrdeploy.core.outputs import Runner
from ldrdeploy.core.packaging import Packaging
from ldrdeploy.graph import Graph
from ldrdeploy.targets import libraries
from ldrdeploy.targets.libraries import unsupported, variants

__all__ = ["build", "inspect", "load", "unsupported", "variants"]

ABIS = {"x86_64": "x86_64", "aarch64": "aarch64"}
_FILES = ("ldrnet-config.cmake", "example/CMakeLists.txt", "example/locate.c.jinja")


def build(
    graphs: Mapping[str, Graph], packaging: Packaging, folder: Path, resize: str = "bilinear"
) -> None:
    libraries.build_libraries(graphs["int8"], packaging, folder, "linux", ABIS, resize=resize)
    for name in _FILES:
        sources.write(f"linux/{name}", graphs["int8"], packaging, (folder / name).parent)


def load(folder: Path, packaging: Packaging, variant: str) -> Runner:
    return libraries.load_library(folder, packaging, ABIS)


def inspect(folder: Path, packaging: Packaging) -> list[str]:
    return libraries.inspect_libraries(folder, packaging, "linux", ABIS)
