"""The runner and its loader, on each ABI."""

import numpy as np
import pytest

from ldrdeploy.core.errors import DeviceError
from ldrdeploy.devices import qemu
from tests.devices.releases import SHAPES, build_library

CPUS = {"aarch64": "cortex-a76", "armv7": "cortex-a7", "x86_64": "Nehalem"}
FRAMES = np.random.default_rng(0).integers(0, 256, (2, 300, 400, 3), np.uint8)

pytestmark = pytest.mark.skipif(not all(map(qemu.emulator, CPUS)), reason="qemu-user is missing")


@pytest.mark.parametrize("abi", CPUS)
def test_a_library_runs_with_its_relocations_imports_and_threads(abi, tmp_path):
    library = build_library(tmp_path / "a b" / "lib.so", abi)
    outputs = qemu.run_library(library, FRAMES, SHAPES, cpu=CPUS[abi], threads=3)
    for rgb, found in zip(FRAMES, outputs, strict=True):
        np.testing.assert_allclose(found["corners"], rgb.ravel()[:8] / 255, rtol=1e-6)
        assert found["scores"].tolist() == [0, 3]


def test_instructions_are_counted_exactly(tmp_path):
    few, many = (
        qemu.count_instructions(
            build_library(tmp_path / "lib.so", "aarch64", work=work), FRAMES[0], SHAPES, "forced"
        )
        for work in (1001, 2001)
    )
    assert few.instruction_set == "forced"
    assert [name for name, _ in few.steps] == ["first", "second"]
    a_loop = many.steps[0][1] - few.steps[0][1]
    assert a_loop in (3000, 4000)
    assert many.total - few.total == 3 * a_loop


@pytest.mark.parametrize(
    ("damage", "cause"),
    [(lambda data: data[:-200], "cut off"), (lambda data: b"text" * 100, "not a library")],
)
def test_a_damaged_library_is_named(damage, cause, tmp_path):
    library = build_library(tmp_path / "lib.so", "aarch64")
    library.write_bytes(damage(library.read_bytes()))
    with pytest.raises(DeviceError, match=f"qemu:max: .*{cause}"):
        qemu.run_library(library, FRAMES, SHAPES)


def test_a_library_of_another_abi_is_refused(tmp_path):
    with pytest.raises(DeviceError, match=r"qemu:max: .*built for another ABI"):
        qemu.run_library(build_library(tmp_path / "lib.so", "x86_64"), FRAMES, SHAPES, cpu="max")


@pytest.mark.parametrize(
    "place", ["rgb[360000]", "((char *)workspace)[1 << 20]", "((char *)workspace)[-1]"]
)
def test_reading_outside_a_buffer_is_fatal(place, tmp_path):
    library = build_library(tmp_path / "lib.so", "armv7", fault=f"scores[0] = {place}")
    with pytest.raises(DeviceError, match="SIGSEGV"):
        qemu.run_library(library, FRAMES, SHAPES)


def test_an_instruction_set_that_is_missing_is_named(tmp_path):
    with pytest.raises(DeviceError, match="lacks the instruction set i8mm"):
        qemu.run_library(build_library(tmp_path / "lib.so", "aarch64"), FRAMES, SHAPES, "i8mm")


def test_qemu_scores_and_counts_but_never_times(run, release, frames):
    results = run(
        "bench", release(("android",)), "--device", "qemu:cortex-a53", "--data", frames, "--json"
    )
    (found,) = results["devices"][0]["runs"]
    assert found["accuracy"]["provenance"] == "emulated"
    assert found["instructions"] > 100_000
    assert found["timings"] == []


def test_a_latency_gate_on_qemu_alone_does_not_pass(run, release, frames):
    words = ("gate", release(("android",)), "--device", "qemu:max", "--data", frames)
    assert "QEMU gives no times" in run(*words, "--max-latency-ms", 1000, status=3)


def test_an_unknown_cpu_is_bad_input(run, release):
    assert "no such CPU" in run("bench", release(), "--device", "qemu:cortex-a99", status=2)
