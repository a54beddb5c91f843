"""The android target: a shared library for each ABI."""

from collections.abc import Mapping
from pathlib import Path

from ldrdeploy.graph import Graph
from ldrdeploy.targets import native
from ldrdeploy.targets.contract import Packaging, Runner
from ldrdeploy.targets.native import unsupported, variants

__all__ = ["build", "inspect", "load", "unsupported", "variants"]

ABIS = {"aarch64": "arm64-v8a", "armv7": "armeabi-v7a", "x86_64": "x86_64"}


def build(graphs: Mapping[str, Graph], packaging: Packaging, folder: Path) -> None:
    native.build_libraries(graphs["int8"], packaging, folder, "android", ABIS)


def load(folder: Path, packaging: Packaging, variant: str) -> Runner:
    return native.load_library(folder, packaging, ABIS)


def inspect(folder: Path, packaging: Packaging) -> list[str]:
    paths = (native.library_path(folder, packaging, abi) for abi in ABIS.values())
    return [f"{path.relative_to(folder)} is missing." for path in paths if not path.is_file()]
