"""A target that ldrdeploy knows nothing of: one ONNX file, run by ONNX Runtime."""

from pathlib import Path

import onnx

from ldrdeploy.core.constraints import Constraints
from ldrdeploy.graph.export import to_onnx
from ldrdeploy.targets.contract import Description, Script
from tests.release.made_up import runtime

DESCRIPTION = Description(
    engine="Made-up engine",
    platforms={"linux": ("x86_64", "aarch64"), "macos": ("aarch64",)},
    packages=("protobuf",),
)


def variants(packaging):
    return {"int8": Constraints(activations="per_tensor")}


def unsupported(graph):
    return []


def build(graphs, packaging, folder, resize, aids):
    onnx.save(to_onnx(graphs["int8"]), folder / "net.onnx")


def inspect(folder, packaging):
    kinds = {node.op_type for node in onnx.load(folder / "net.onnx").graph.node}
    return [] if "QuantizeLinear" in kinds else ["net.onnx is not quantized."]


def load(folder, packaging, variant):
    return runtime.Runner(folder / "net.onnx")


def launch(folder, packaging, variant, abi):
    return Script(Path(runtime.__file__), (folder / "net.onnx",))
