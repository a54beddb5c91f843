"""The linux target: a library for each processor, a header, a CMake config and an example."""

from collections.abc import Mapping
from pathlib import Path

from ldrdeploy.codegen.library import sources
from ldrdeploy.core.outputs import Runner
from ldrdeploy.core.packaging import Packaging
from ldrdeploy.graph import Graph
from ldrdeploy.targets import libraries
from ldrdeploy.targets.contract import NO_AIDS, BuildAids, Description, Library
from ldrdeploy.targets.libraries import unsupported, variants

__all__ = ["DESCRIPTION", "build", "inspect", "launch", "load", "unsupported", "variants"]

ABIS = {"x86_64": "x86_64", "aarch64": "aarch64"}
_FILES = ("ldrnet-config.cmake", "example/CMakeLists.txt", "example/locate.c.jinja")
DESCRIPTION = Description(
    engine="TVM kernels",
    platforms={"linux": tuple(ABIS)},
    entries=("model", "camera"),
    own_kernels=True,
    speed_rank=0,
    build_seconds=20,
)


def build(
    graphs: Mapping[str, Graph],
    packaging: Packaging,
    folder: Path,
    resize: str = "bilinear",
    aids: BuildAids = NO_AIDS,
) -> None:
    libraries.build_libraries(
        graphs["int8"], packaging, folder, "linux", ABIS, resize=resize, **aids._asdict()
    )
    for name in _FILES:
        sources.write(f"linux/{name}", graphs["int8"], packaging, (folder / name).parent)


def load(folder: Path, packaging: Packaging, variant: str) -> Runner:
    return libraries.load_library(folder, packaging, ABIS)


def launch(folder: Path, packaging: Packaging, variant: str, abi: str) -> Library:
    return Library(libraries.library_path(folder, packaging, ABIS.get(abi, abi)))


def inspect(folder: Path, packaging: Packaging) -> list[str]:
    return libraries.inspect_libraries(folder, packaging, "linux", ABIS)
