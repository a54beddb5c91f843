"""Caching, debugging output and cancellation, with the real compiler."""

import logging
import os
import subprocess
import sys

import pytest

from ldrdeploy.codegen.isa import ARMV7
from ldrdeploy.codegen.library import objects, toolchain
from ldrdeploy.codegen.library.model import compile_model
from ldrdeploy.core.cache import Cache
from ldrdeploy.core.packaging import Packaging
from ldrdeploy.core.tasks import Cancelled, Tasks, pause
from ldrdeploy.targets.libraries import build_libraries
from tests.codegen.sketch import Sketch


def small_graph(seed):
    sketch = Sketch(seed)
    sketch.check("conv", sketch.conv(sketch.image, 8))
    return sketch.graph()


@pytest.fixture
def build(tmp_path, caplog):
    caplog.set_level(logging.DEBUG, "ldrdeploy.codegen")
    objects._recent.cache_clear()

    def build(folder, graph, name="LDRNet", **options):
        abis, packaging = {"armv7": "armv7"}, Packaging(name=name)
        build_libraries(graph, packaging, tmp_path / folder, "linux", abis, **options)
        return (tmp_path / folder / "armv7" / f"lib{name.lower()}.so").read_bytes()

    return build


def compiled(caplog):
    return [text for text in caplog.messages if text.startswith("Running") and ".ll " in text]


def test_a_warm_cache_generates_no_kernel_whatever_the_name(build, caplog):
    cold = build("cold", small_graph(901), cache=Cache())
    assert len(compiled(caplog)) == 3 and "WideningTile" in caplog.text
    caplog.clear()
    objects._recent.cache_clear()

    assert build("warm", small_graph(901), cache=Cache()) == cold
    assert b"other_run" in build("renamed", small_graph(901), "Other", cache=Cache())
    assert not compiled(caplog) and "WideningTile" not in caplog.text
    assert build("changed", small_graph(902), cache=Cache()) != cold


def test_two_threads_compile_a_model_once(build, caplog):
    with Tasks(2) as pool:
        first, second = pool.map(lambda folder: build(folder, small_graph(903)), "ab")
    assert first == second and len(compiled(caplog)) == 3


def test_kept_files_are_written_even_after_an_earlier_build(tmp_path):
    graph = small_graph(904)
    plain = compile_model(graph, ARMV7, cache=Cache())
    kept = compile_model(graph, ARMV7, cache=Cache(), keep=tmp_path)

    assert kept.objects == plain.objects
    assert len(list(tmp_path.iterdir())) == 3 * len(kept.program.fused_kernels)
    (assembly,) = tmp_path.glob("armv7-armv7-000-*.s")
    assert "vmull.s8" in assembly.read_text()
    assert "llvm.arm.neon" in assembly.with_suffix(".ll").read_text()
    assert "prim_func" in assembly.with_suffix(".tir").read_text()


def test_cancelling_ends_a_compiler_that_would_wait_forever(tmp_path):
    os.mkfifo(tmp_path / "never.c")
    with pytest.raises(KeyboardInterrupt), Tasks(1) as pool:
        job = pool.submit(toolchain.zig, "clang", "-c", "never.c", folder=tmp_path)
        pause(0.3)
        raise KeyboardInterrupt
    assert isinstance(job.exception(), Cancelled)


def test_instruction_sets_are_listed_without_loading_tvm():
    code = "import sys, ldrdeploy.codegen.isa; sys.exit('tvm' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
