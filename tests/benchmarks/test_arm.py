"""The last test runs QEMU, llvm-mca and LiteRT. The others use assembly that is written here."""

import re

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import workload
from benchmarks.arm import cycles, mix, tools
from benchmarks.arm.traces import Recorder, Trace, join_pieces
from ldrdeploy.devices import qemu
from ldrdeploy.importer import ModelOptions

DOT, ADD = "sdot v0.4s, v1.16b, v2.4b[0]", "add x1, x1, #16"


@pytest.mark.parametrize(
    ("block", "a53", "a55"),
    [
        ([DOT, DOT], 2, 2),
        ([DOT, ADD, ADD, ADD], 2, 2),
        ([DOT, "ldr x3, [x1]"], 1, 1),
        ([DOT, "ldr d3, [x1]"], 2, 1),
        ([DOT, "mov v3.d[1], x4"], 2, 1),
        (["ldr d3, [x1]", "mov v3.d[1], x4"], 1, 1),
        ([DOT, "ld1r { v3.4s }, [x1]"], 2, 1),
        ([DOT, "ldr q3, [x1]"], 3, 3),
        (["ldp q3, q4, [x1]", ADD], 5, 5),
        (["stp q3, q4, [x1]"], 2, 2),
        (["ld1 { v0.16b, v1.16b }, [x1]"], 4, 4),
        (["ldr x3, [x1]", "ldr x4, [x1]"], 2, 2),
    ],
)
def test_issue_slots(block, a53, a55):
    assert [cycles.issue_slots(block, core) for core in ("cortex-a53", "cortex-a55")] == [a53, a55]


@pytest.mark.parametrize(
    ("line", "kind"),
    [
        (DOT, "multiply"),
        ("smlal2 v0.8h, v1.16b, v2.16b", "multiply"),
        ("mul x0, x1, x2", "other"),
        ("sadalp v0.4s, v1.8h", "widening add"),
        ("mov v0.16b, v1.16b", "dup, zip, mov"),
        ("mov x0, x1", "other"),
        ("sqxtun2 v0.16b, v1.8h", "narrow"),
        ("ldr q0, [sp, #16]", "spill"),
        ("ldr q0, [x2, #16]", "load, store"),
    ],
)
def test_kinds_of_instructions(line, kind):
    assert mix.count_kinds([line]) == [int(one == kind) for one in mix.KINDS]


def test_pieces_are_joined_up_to_a_branch():
    pieces = {0: (DOT, DOT), 2: (ADD, "b.ne #-12"), 5: ("bic x0, x0, x1",), 6: ("ret",)}
    trace = join_pieces(pieces, np.array([0, 2, 0, 2, 2, 5, 6]))
    assert trace.blocks == [pieces[0] + pieces[2], pieces[2], pieces[5] + pieces[6]]
    assert list(trace.runs) == [2, 1, 1] and trace.instructions == 12


@given(st.lists(st.integers(0, 3), min_size=1), st.integers(1, 9), st.integers(1, 9))
def test_windows_are_evenly_spaced_stretches_of_what_ran(order, count, length):
    blocks = [tuple(f"{block}.{line}" for line in range(1 + 2 * block)) for block in range(4)]
    lines = [line for index in order for line in blocks[index]]
    windows = list(Trace(blocks, np.array(order)).windows(count, length))
    assert len(windows) == min(count, max(len(lines) // length, 1))
    for number, window in enumerate(windows):
        start = int((number + 0.5) * len(lines) / len(windows)) - len(window) // 2
        assert len(window) == min(length, len(lines))
        assert list(window) == lines[start : start + length]


@pytest.mark.skipif(not tools.SYSTEM.exists(), reason="benchmarks/arm/install.sh has not been run")
def test_the_command_counts_exactly_and_publishes_the_smaller_lead(tiny_model, tmp_path):
    for peer in ("ai_edge_litert", "ncnn", "nncf"):
        pytest.importorskip(peer, reason="the benchmark extra is not installed")
    from benchmarks.arm.__main__ import main

    arguments = [str(tiny_model), "--core", "a53", "--core", "n1", "--profile", "--assembly", "1"]
    output = CliRunner().invoke(main, arguments, catch_exceptions=False).stdout
    tables, summary = output.split("## Summary")
    lead = r"N1, dotprod \| llvm-mca.* \| (\S+) \|$"
    leads = [float(figure) for figure in re.findall(lead, tables, re.M)]
    assert len(leads) == 2 and float(re.findall(lead, summary, re.M)[0]) == min(leads)
    assert "| Cortex-A53, neon | issue slots |" in summary and "depthwise 3x3/2" in tables

    work = workload.load(str(tiny_model), ModelOptions(), tmp_path)
    library = work.library(work.quantized(), "aarch64")
    counted = qemu.count_instructions(library, work.calibration[0], work.output_shapes, "neon")
    (whole, *steps), _ = Recorder(tmp_path).record("cortex-a53", library)
    assert whole.instructions == pytest.approx(counted.total, abs=100)
    assert len(steps) == len(counted.steps)
