"""The life of a library's threads, under the system's own loader and under ldrdeploy's."""

import gc
import platform
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from ldrdeploy.codegen.isa import ARCHITECTURES
from ldrdeploy.codegen.library.linking import link_library
from ldrdeploy.codegen.library.loader import HOST_MACHINE
from ldrdeploy.codegen.library.model import compile_model
from ldrdeploy.codegen.library.runner import LibraryRunner
from ldrdeploy.core.resources import TARGET_SOURCES
from ldrdeploy.devices import qemu
from ldrdeploy.graph import reference
from tests.codegen.sketch import Sketch
from tests.packages.programs import needs

TASKS = Path("/proc/self/task")
pytestmark = pytest.mark.skipif(platform.system() != "Linux", reason="reads /proc")


@pytest.fixture(scope="module")
def graph():
    sketch = Sketch(0)
    sketch.check("layers", sketch.conv(sketch.conv(sketch.image, 16, (3, 3)), 8, (3, 3)))
    return sketch.graph()


def link(graph, machine, folder):
    architecture, path = ARCHITECTURES[machine], folder / "libldrnet.so"
    model = compile_model(graph, architecture, architecture.instruction_sets[:1])
    link_library(model, "ldrnet", "linux", path)
    return path


@pytest.fixture(scope="module")
def library(graph, tmp_path_factory):
    return link(graph, HOST_MACHINE, tmp_path_factory.mktemp("threads"))


def build(name, folder):
    source, program = Path(__file__).with_name(f"{name}.c"), folder / name
    needs("cc")
    flags = ["-pthread", f"-I{TARGET_SOURCES / 'native'}", "-ldl"]
    subprocess.run(["cc", source, *flags, "-o", program], check=True)
    return program


@pytest.fixture(scope="module")
def harness(library):
    return build("thread_harness", library.parent)


@pytest.mark.parametrize("scenario", ["idle", "stop", "unload", "callers", "fork"])
def test_threads_give_the_same_results_and_end(harness, library, scenario):
    done = subprocess.run([harness, library, scenario], capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr


def test_python_ends_the_threads_before_it_unmaps_their_code(library):
    before = set(TASKS.iterdir())
    runner = LibraryRunner(library, threads=3)
    runner(np.zeros((runner.height, runner.width, 3), np.uint8))
    helpers = set(TASKS.iterdir()) - before
    assert len(helpers) == 2

    del runner
    gc.collect()
    time.sleep(0.2)
    assert not helpers & set(TASKS.iterdir())


@pytest.mark.parametrize("machine", ARCHITECTURES)
def test_the_runner_keeps_threads_between_frames_under_qemu(graph, machine, tmp_path):
    if not qemu.emulator(machine):
        pytest.skip("needs qemu-user")
    path, shape = link(graph, machine, tmp_path), graph.input.shape
    frames = np.random.default_rng(0).integers(0, 256, (16, shape.height, shape.width, 3), np.uint8)
    shapes = {name: reference.public_shape(graph, name) for name in graph.outputs}
    one, many = (qemu.run_library(path, frames, shapes, threads=count) for count in (1, 4))
    np.testing.assert_equal(many, one)


def test_calls_use_whichever_way_was_faster(tmp_path):
    """A stand-in kernel and clock make the team slow, fast, slow, then briefly fast."""
    printed = subprocess.check_output([build("choice_harness", tmp_path)], text=True)
    trial = "TTTT" + "aaaa"
    rests = "a" * 120, "T" * 120, "a" * 120, "T" * 16 + "a" * 104
    assert printed.split() == [trial + rest for rest in rests]
