"""The `openvino` target: a stock IR for x86, with a C++ header, a CMake config and an example.

OpenVINO itself is imported only by the functions that need it.
"""

from collections.abc import Mapping
from pathlib import Path

from ldrdeploy.core.constraints import Constraints
from ldrdeploy.core.outputs import Runner
from ldrdeploy.core.packaging import Packaging
from ldrdeploy.graph import Graph
from ldrdeploy.targets.contract import NO_AIDS, BuildAids, Description, Script

DESCRIPTION = Description(
    engine="OpenVINO",
    platforms={"linux": ("x86_64",), "macos": ("x86_64",)},
    packages=("openvino",),
    speed_rank=2,
)
MODEL_FILE, WEIGHTS_FILE = "model.xml", "model.bin"


def variants(packaging: Packaging) -> Mapping[str, Constraints]:
    return {"int8": Constraints(saturating_pairs=True)}


def unsupported(graph: Graph) -> list[str]:
    """Every operator of the canonical graph has a lowering."""
    return []


def build(
    graphs: Mapping[str, Graph],
    packaging: Packaging,
    folder: Path,
    resize: str = "bilinear",
    aids: BuildAids = NO_AIDS,
) -> None:
    from ldrdeploy.codegen import portable
    from ldrdeploy.codegen.library import sources
    from ldrdeploy.targets.openvino import ir, lowering

    graph, prefix = graphs["int8"], packaging.name.lower()
    ir.save(lowering.lower(graph), folder / MODEL_FILE)
    core = portable.core_for_cpp(graph, packaging, resize, f"{prefix}_openvino::core")
    files = {
        "locator.hpp": f"{prefix}_openvino.hpp",
        "config.cmake": f"{prefix}_openvino-config.cmake",
        "example/CMakeLists.txt": "example/CMakeLists.txt",
        "example/locate.cpp": "example/locate.cpp",
    }
    (folder / "example").mkdir(exist_ok=True)
    (folder / f"{prefix}_openvino_core.hpp").write_text(core, "utf-8")
    for template, path in files.items():
        text = sources.render(f"openvino/{template}.jinja", graph, packaging, resize=resize)
        (folder / path).write_text(text, "utf-8")


def load(folder: Path, packaging: Packaging, variant: str) -> Runner:
    from ldrdeploy.targets.openvino import runtime

    return runtime.Runner(folder / MODEL_FILE, folder / WEIGHTS_FILE)


def launch(folder: Path, packaging: Packaging, variant: str, abi: str) -> Script:
    files = folder / MODEL_FILE, folder / WEIGHTS_FILE
    return Script(Path(__file__).with_name("runtime.py"), files)


def inspect(folder: Path, packaging: Packaging) -> list[str]:
    from ldrdeploy.targets.openvino import ir

    return [f"{MODEL_FILE} {fault}." for fault in ir.faults(folder / MODEL_FILE)]
