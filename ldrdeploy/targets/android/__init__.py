"""The android target: an AAR with a Java API, and the same libraries beside it for C callers."""

from collections.abc import Mapping
from pathlib import Path

from ldrdeploy.core.outputs import Runner
from ldrdeploy.core.packaging import Packaging
from ldrdeploy.graph import Graph
from ldrdeploy.targets import libraries
from ldrdeploy.targets.android import archive
from ldrdeploy.targets.libraries import unsupported, variants

__all__ = ["build", "inspect", "load", "unsupported", "variants"]

ABIS = {"aarch64": "arm64-v8a", "armv7": "armeabi-v7a", "x86_64": "x86_64"}
_GLUE = ("android/jni.h", "android/bridge.c")


def build(
    graphs: Mapping[str, Graph], packaging: Packaging, folder: Path, resize: str = "bilinear"
) -> None:
    libraries.build_libraries(graphs["int8"], packaging, folder, "android", ABIS, _GLUE, resize)
    archive.write(graphs["int8"], packaging, folder, _libraries(folder, packaging))


def load(folder: Path, packaging: Packaging, variant: str) -> Runner:
    return libraries.load_library(folder, packaging, ABIS)


def inspect(folder: Path, packaging: Packaging) -> list[str]:
    faults = libraries.inspect_libraries(folder, packaging, "android", ABIS)
    return [*faults, *archive.faults(folder, packaging, _libraries(folder, packaging))]


def _libraries(folder: Path, packaging: Packaging) -> list[Path]:
    return [libraries.library_path(folder, packaging, abi) for abi in ABIS.values()]
