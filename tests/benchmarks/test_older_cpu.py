"""These tests run ONNX Runtime, which has no setting that limits its instruction set."""

import subprocess
import sys
from pathlib import Path

import pytest

CPUINFO = Path("/proc/cpuinfo")
FLAGS = set(CPUINFO.read_text().split()) if CPUINFO.exists() else set()
pytestmark = pytest.mark.skipif(
    not {"cpuid_fault", "avx512f"} <= FLAGS, reason="needs AVX-512, and Linux's CPUID faulting"
)

PROGRAM = """
import ctypes, faulthandler, os, pathlib, sys
from benchmarks import older_cpu
held, model, folder = sys.argv[1:]
older_cpu.hold_to(held)
faulthandler.enable()
import numpy, onnx
from ldrdeploy.graph.export import open_session
session = open_session(onnx.load(model))
inputs = {session.get_inputs()[0].name: numpy.ones(session.get_inputs()[0].shape, "float32")}
run = lambda: session.run(None, inputs)
older_cpu.check_held(run)
print(older_cpu.newest_instructions(run, ctypes.CDLL(older_cpu.build(pathlib.Path(folder)))))
if held == "avx2":
    os.environ["LDRDEPLOY_CPU_LEVEL"] = "0"
    older_cpu.check_held(run)
"""


@pytest.mark.parametrize(("held", "seen"), [("", "avx512"), ("avx2", "avx2"), ("sse4", "sse4")])
def test_a_runtime_uses_only_the_instructions_that_it_is_held_to(held, seen, tiny_model, tmp_path):
    command = [sys.executable, "-c", PROGRAM, held, tiny_model, tmp_path]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.stdout.strip() == seen, done.stderr
    # At its end, the program pretends that AVX2 was hidden too, which the check must notice.
    assert ("runs avx2 instructions, although" in done.stderr) == (held == "avx2")
