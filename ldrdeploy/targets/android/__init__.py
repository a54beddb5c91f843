"""The android target: an AAR with a Java API, and the same libraries beside it for C callers."""

from collections.abc import Mapping
from pathlib import Path

from ldrdeploy.core.outputs import Runner
from ldrdeploy.core.packaging import Packaging
from ldrdeploy.graph import Graph
from ldrdeploy.targets import libraries
from ldrdeploy.targets.android import archive
from ldrdeploy.targets.contract import NO_AIDS, BuildAids, Description, Library
from ldrdeploy.targets.libraries import unsupported, variants

__all__ = ["DESCRIPTION", "build", "inspect", "launch", "load", "unsupported", "variants"]

ABIS = {"aarch64": "arm64-v8a", "armv7": "armeabi-v7a", "x86_64": "x86_64"}
_GLUE = ("android/jni.h", "android/bridge.c")
DESCRIPTION = Description(
    engine="TVM kernels",
    platforms={"android": tuple(ABIS)},
    entries=("model", "camera"),
    own_kernels=True,
    speed_rank=1,
    build_seconds=25,
)


def build(
    graphs: Mapping[str, Graph],
    packaging: Packaging,
    folder: Path,
    resize: str = "bilinear",
    aids: BuildAids = NO_AIDS,
) -> None:
    libraries.build_libraries(
        graphs["int8"], packaging, folder, "android", ABIS, _GLUE, resize, *aids
    )
    archive.write(graphs["int8"], packaging, folder, _libraries(folder, packaging))


def load(folder: Path, packaging: Packaging, variant: str) -> Runner:
    return libraries.load_library(folder, packaging, ABIS)


def launch(folder: Path, packaging: Packaging, variant: str, abi: str) -> Library:
    return Library(libraries.library_path(folder, packaging, ABIS.get(abi, abi)))


def inspect(folder: Path, packaging: Packaging) -> list[str]:
    faults = libraries.inspect_libraries(folder, packaging, "android", ABIS)
    return [*faults, *archive.faults(folder, packaging, _libraries(folder, packaging).values())]


def _libraries(folder: Path, packaging: Packaging) -> dict[str, Path]:
    return {name: libraries.library_path(folder, packaging, abi) for name, abi in ABIS.items()}
