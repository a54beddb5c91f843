"""What the targets that ship our own kernels have in common."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from ldrdeploy.codegen.isa import ARCHITECTURES
from ldrdeploy.codegen.library.loader import HOST_MACHINE
from ldrdeploy.core.cache import Cache
from ldrdeploy.core.constraints import Constraints
from ldrdeploy.core.outputs import Runner
from ldrdeploy.core.packaging import Packaging
from ldrdeploy.graph import Graph

if TYPE_CHECKING:
    from ldrdeploy.codegen.library.linking import System

Folders = Mapping[str, str]
"""The folder of each architecture's library, by the architecture's name."""


def variants(packaging: Packaging) -> Mapping[str, Constraints]:
    return {"int8": Constraints(own_arithmetic=True)}


def unsupported(graph: Graph) -> list[str]:
    """Every operator of the canonical graph has a kernel."""
    return []


def library_path(folder: Path, packaging: Packaging, abi: str) -> Path:
    return folder / abi / f"lib{packaging.name.lower()}.so"


def build_libraries(
    graph: Graph,
    packaging: Packaging,
    folder: Path,
    system: "System",
    abis: Folders,
    glue: Sequence[str] = (),
    resize: str = "bilinear",
    cache: Cache | None = None,
    keep: Path | None = None,
) -> None:
    """Write the header, and a library for each of `abis` with the C files `glue` in it too.

    `cache` stores object code, and the folder `keep` gets each kernel's TIR, LLVM IR and assembly.
    """
    from ldrdeploy.codegen.library import sources
    from ldrdeploy.codegen.library.frames import frame_objects
    from ldrdeploy.codegen.library.linking import link_library
    from ldrdeploy.codegen.library.model import compile_model

    sources.write(sources.HEADER, graph, packaging, folder, resize=resize)
    for architecture, abi in abis.items():
        output = library_path(folder, packaging, abi)
        output.parent.mkdir()
        built_for = ARCHITECTURES[architecture]
        model = compile_model(graph, built_for, cache=cache, keep=keep)
        with TemporaryDirectory() as name:
            extras = frame_objects(graph, packaging, built_for, Path(name), resize, cache, keep)
            extras += sources.compile_c(
                glue, graph, packaging, built_for.triple, Path(name), resize=resize
            )
            link_library(model, packaging.name.lower(), system, output, extras)


def load_library(folder: Path, packaging: Packaging, abis: Folders) -> Runner:
    from ldrdeploy.codegen.library.camera import FrameRunner

    path = library_path(folder, packaging, abis[HOST_MACHINE])
    return FrameRunner(path, packaging.name.lower())


def inspect_libraries(
    folder: Path, packaging: Packaging, system: "System", abis: Folders
) -> list[str]:
    from ldrdeploy.targets.libraries.inspection import faults

    paths = {
        architecture: library_path(folder, packaging, abi) for architecture, abi in abis.items()
    }
    return [
        f"{path.relative_to(folder)} {fault}."
        for architecture, path in paths.items()
        for fault in faults(path, architecture, packaging.name.lower(), system)
    ]
