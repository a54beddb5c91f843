"""Instruction counts under QEMU are exact, so they can guard the ARM kernels' speed in a test."""

from functools import cache

import onnx
import pytest

from benchmarks import models, workload
from ldrdeploy.codegen.isa import AARCH64, ARMV7
from ldrdeploy.devices import qemu
from ldrdeploy.importer import ModelOptions

BUDGETS = {
    "neon": 707_000,
    "dotprod": 362_000,
    "i8mm": 364_000,
    "armv7": 966_000,
}
"""The most instructions for one inference. Keep each about 3% above the count."""

ARCHITECTURE_OF = {isa.name: one.name for one in (AARCH64, ARMV7) for isa in one.instruction_sets}


@pytest.fixture(scope="module")
def count(tmp_path_factory):
    """Counts a short LDRNet that has a stem, thin and wide blocks, strides and residuals."""
    folder = tmp_path_factory.mktemp("budget")
    stages = ((1, 16, 1, 1), (6, 24, 2, 2), (6, 96, 2, 2))
    model = models.ldrnet(0.35, 56, points=4, stages=stages, features=128)
    onnx.save(model, path := folder / "small.onnx")
    work = workload.load(str(path), ModelOptions(), folder, frame_count=8)
    graph = work.quantized()
    library = cache(lambda architecture: work.library(graph, architecture))
    return lambda name: qemu.count_instructions(
        library(ARCHITECTURE_OF[name]), work.calibration[0], work.output_shapes, name
    )


@pytest.mark.parametrize("name", ARCHITECTURE_OF)
def test_one_inference_stays_within_its_budget(name, count):
    if not qemu.emulator(ARCHITECTURE_OF[name]):
        pytest.skip("qemu-user is not installed")
    counted = count(name)
    assert counted.instruction_set == name
    assert counted.total <= BUDGETS[name]
