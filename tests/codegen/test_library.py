"""The C functions around the kernels."""

import ctypes
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from ldrdeploy.codegen.isa import ARCHITECTURES
from ldrdeploy.codegen.library.linking import link_library
from ldrdeploy.codegen.library.loader import HOST_MACHINE
from ldrdeploy.codegen.library.model import compile_model
from ldrdeploy.codegen.library.runner import LibraryRunner
from ldrdeploy.core.errors import InputError
from ldrdeploy.devices import qemu
from ldrdeploy.graph import Graph, ops, reference
from tests.codegen import harness
from tests.codegen.sketch import Sketch

BASELINE = ARCHITECTURES[HOST_MACHINE].instruction_sets[0].name
AWKWARD_NAME = 'a "name" \\ */ ??/ \n é'


@pytest.fixture(scope="module")
def model():
    sketch = Sketch(0)
    features = sketch.conv(sketch.image, 8, (1, 1), (2, 3), quantized=False)
    mean = sketch.add(ops.Reduce("mean", (1, 2)), [features], (8, 1, 1))
    nodes = (*sketch.nodes[:-1], replace(mean, name=AWKWARD_NAME))
    return Graph(nodes, {"corners": AWKWARD_NAME}), [sketch.frame() for _ in range(8)]


@pytest.fixture(scope="module")
def runner(model, tmp_path_factory):
    return LibraryRunner(harness.build(model[0], BASELINE, tmp_path_factory.mktemp("library")))


def test_callers_with_their_own_workspaces_do_not_disturb_each_other(model, runner):
    graph, frames = model
    with ThreadPoolExecutor(4) as pool:
        results = [outputs["corners"] for outputs in pool.map(runner, frames * 50)]
    expected = [reference.outputs(graph, frame)["corners"] for frame in frames]
    np.testing.assert_allclose(results, expected * 50, atol=1e-5)


def test_bad_arguments_are_refused(model, runner):
    run = runner.function("run_threads", ctypes.c_int, *[ctypes.c_void_p] * 4, ctypes.c_int)
    corners = np.zeros(8, np.float32)
    good = [model[1][0].ctypes.data, corners.ctypes.data, None, runner.workspace, 1]
    for place, bad in ((0, None), (1, None), (3, None), (3, good[3] + 16), (4, 0), (4, 17)):
        assert run(*good[:place], bad, *good[place + 1 :]) == 1
    assert not corners.any()
    assert run(*good) == 0 and corners.any()


def test_a_frame_of_another_size_is_refused(runner):
    with pytest.raises(InputError, match=r"shape \(21, 53, 3\)"):
        runner(np.zeros((53, 21, 3), np.uint8))


def test_an_unknown_instruction_set_is_refused(runner):
    with pytest.raises(InputError, match="lacks the instruction set mmx"):
        runner.use_instruction_set("mmx")
    assert runner.instruction_set == BASELINE


def test_names_from_the_model_stay_text(runner):
    name = runner.function("step_name", ctypes.c_char_p, ctypes.c_int)
    count = runner.function("step_count", ctypes.c_int)()
    assert name(count - 1).decode().endswith(AWKWARD_NAME)
    assert name(count) is None


def test_a_mask_comes_back_row_by_row(tmp_path):
    sketch = Sketch(1)
    logits = sketch.conv(sketch.image, 1, (3, 3), quantized=False)
    mask = sketch.add(ops.Unary("sigmoid"), [logits])
    graph, frame = Graph(tuple(sketch.nodes), {"mask": mask.name}), sketch.frame()
    result = LibraryRunner(harness.build(graph, BASELINE, tmp_path))(frame)
    np.testing.assert_allclose(result["mask"], reference.outputs(graph, frame)["mask"], atol=1e-6)


@pytest.mark.parametrize(
    ("machine", "best"),
    [
        ("aarch64", {"cortex-a53": "neon", "cortex-a76": "dotprod", "max": "i8mm"}),
        ("x86_64", {"Nehalem": "sse4", "Haswell": "avx2"}),
    ],
)
def test_each_emulated_cpu_gets_the_best_set_that_it_has(model, machine, best, tmp_path):
    if not qemu.emulator(machine):
        pytest.skip("needs qemu-user")
    graph, (frame, *_) = model
    path = tmp_path / "libldrnet.so"
    link_library(compile_model(graph, ARCHITECTURES[machine]), "ldrnet", "linux", path)
    for cpu, name in best.items():
        counted = qemu.count_instructions(path, frame, {"corners": (8,)}, cpu=cpu)
        assert counted.instruction_set == name
