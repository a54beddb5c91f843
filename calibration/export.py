"""A trained network as the unpruned ONNX file that `ldrdeploy release` takes."""

from pathlib import Path

import onnx_ir.passes.common
import torch

from calibration.network import LDRNet


def export(network: LDRNet, size: tuple[int, int], path: Path, description: str) -> None:
    """Write `network` for one NCHW image of `size` (width, height), with batch norm folded in."""
    network = network.to("cpu", memory_format=torch.contiguous_format).eval()
    program = torch.onnx.export(
        network,
        (torch.zeros(1, 3, size[1], size[0]),),
        input_names=["image"],
        output_names=[name for name in network.heads if name != "turns"],
        verbose=False,
    )
    assert program is not None
    # The exporter notes a stack trace on every node, with the paths of the machine that trained.
    onnx_ir.passes.common.ClearMetadataAndDocStringPass()(program.model)
    program.model.doc_string = description
    program.save(path, external_data=False)
