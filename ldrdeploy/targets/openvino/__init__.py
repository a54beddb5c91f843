"""The `openvino` target: model.xml and model.bin, a stock IR for x86.

OpenVINO itself is imported only by the functions that need it.
"""

from collections.abc import Mapping
from pathlib import Path

from ldrdeploy.graph import Graph
from ldrdeploy.quantize.constraints import Constraints
from ldrdeploy.targets.contract import Packaging, Runner

MODEL_FILE = "model.xml"


def variants(packaging: Packaging) -> Mapping[str, Constraints]:
    return {"int8": Constraints(saturating_pairs=True)}


def unsupported(graph: Graph) -> list[str]:
    """Every operator of the canonical graph has a lowering."""
    return []


def build(graphs: Mapping[str, Graph], packaging: Packaging, folder: Path) -> None:
    from ldrdeploy.targets.openvino import ir, lowering

    ir.save(lowering.lower(graphs["int8"]), folder / MODEL_FILE)


def load(folder: Path, packaging: Packaging, variant: str) -> Runner:
    from ldrdeploy.targets.openvino.runner import OpenVinoRunner

    return OpenVinoRunner(folder / MODEL_FILE)


def inspect(folder: Path, packaging: Packaging) -> list[str]:
    return []
