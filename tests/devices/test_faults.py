"""Faults of a runner or a device. Those of a connection are in test_adb.py and test_ssh.py."""

import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from ldrdeploy.devices import get_device, protocol, qemu
from ldrdeploy.devices.local import LocalDevice
from tests.devices.waiting import wait_until

GATE = ("--device", "local", "--latency-only", "--max-latency-ms", 1000)
needs_qemu = pytest.mark.skipif(not qemu.emulator("aarch64"), reason="qemu-user is missing")


@pytest.fixture
def wrapped(on_path, monkeypatch):
    """Starts the runner through a script, and counts the starts."""

    def wrap(script):
        wrapper, launcher = on_path("wrapper", f"echo >>starts\n{script}"), LocalDevice.launcher
        monkeypatch.setattr(LocalDevice, "launcher", lambda self: [str(wrapper), *launcher(self)])
        return lambda: len(Path("starts").read_text())

    return wrap


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ('"$@" | { dd bs=1 count=84; dd bs=1 count=20; } 2>/dev/null & sleep 0.1', "cut off"),
        ("echo Segmentation fault", "sent junk"),
        ("yes", "sent junk"),
        ('"$@" | stdbuf -o0 tr p q', "sent junk"),
        ("kill -SEGV $$", "died of SIGSEGV"),
    ],
)
def test_bad_output_is_tried_a_bounded_number_of_times(script, cause, wrapped, run, release):
    starts = wrapped(script)
    output = run("gate", release(), *GATE, status=3)
    assert "device: local: the runner" in output
    assert cause in output
    assert starts() == 3


def test_a_fault_that_passes_is_survived_and_reported(wrapped, run, release):
    wrapped('[ -e once ] && exec "$@"; touch once; echo junk')
    assert "On local, a step was tried again, since the runner sent junk" in run(
        "gate", release(), *GATE
    )


def test_a_greeting_before_the_runner_starts_is_no_fault(wrapped, run, release):
    wrapped('echo "Welcome!"; exec "$@"')
    assert "tried again" not in run("gate", release(), *GATE)


@pytest.mark.parametrize("stopped_by", ["its own timer", "the host"])
def test_a_runner_that_hangs(stopped_by, wrapped, run, release, monkeypatch):
    monkeypatch.setattr(protocol, "PATIENCE_SECONDS", 1)
    monkeypatch.setattr("ldrdeploy.measure.job.ATTEMPTS", 1)
    wrapped(
        'echo $$ >pid; exec "$@"'
        if stopped_by == "its own timer"
        else "echo $$ >pid; exec sleep 60"
    )
    hanging = release(fault='for (;;) __asm__ volatile("")')
    assert "local: the runner hung" in run("gate", hanging, *GATE, status=3)
    wait_until(lambda: not is_running(Path("pid").read_text()))


def test_sigill_is_explained_and_not_tried_again(wrapped, run, release):
    starts = wrapped('exec "$@"')
    output = run("gate", release(fault="__builtin_trap()"), *GATE, status=3)
    assert "local: the runner died of SIGILL while running the model (plain)" in output
    assert starts() == 1


def test_a_fault_of_the_baseline_is_called_that(run, release):
    output = run(
        "gate", release(), "--baseline", release(fault="__builtin_trap()"), *GATE, status=3
    )
    assert "SIGILL while running the baseline" in output


@needs_qemu
def test_the_wrong_abi_costs_only_that_device(run, release):
    output = run(
        "bench", release(abis=("aarch64",)), "--device", "local", "--device", "qemu:max", status=3
    )
    assert "local: its ABI is x86_64, for which the model's linux artifact has no library" in output
    assert "M instructions" in output


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ('corners[3] = __builtin_nanf("")', "NaN"),
        ("for (int i = 8; i--;) corners[i] = 0.5", "constant"),
    ],
)
def test_senseless_outputs_fail_even_without_frames(fault, cause, run, release):
    assert cause in run("gate", release(fault=fault), *GATE, status=1)


def test_constant_outputs_are_no_fault_where_the_float_model_has_them_too(
    run, release, monkeypatch
):
    monkeypatch.setattr(
        "ldrdeploy.measure.timing.probe_frames", lambda size: np.ones((3, *size, 3), np.uint8)
    )
    checks = run("gate", release(), *GATE, "--json")["verdict"]["checks"]
    assert [check["gate"] for check in checks] == ["release", "device", "outputs", "max-latency-ms"]


def heat(on_path, *statuses):
    """A thermal service that gives each status in turn, and then stays at the last."""
    Path("statuses").write_text("\n".join(map(str, statuses)) + "\n")
    on_path(
        "dumpsys",
        '[ $1 = thermalservice ] || exit; echo "Thermal Status: $(head -1 statuses)"\n'
        "[ $(wc -l <statuses) = 1 ] || sed -i 1d statuses",
    )


def test_times_taken_as_the_device_heats_are_taken_again(on_path, wrapped, run, release):
    heat(on_path, 0, 0, 2, 1, 0)
    starts = wrapped('exec "$@"')
    results = run("gate", release(), *GATE, "--json")
    assert "began to throttle were discarded" in results["devices"][0]["notes"][0]
    assert starts() == 1 + 1 + len(results["devices"][0]["runs"][0]["timings"][0]["processes"])


@pytest.mark.parametrize(
    ("statuses", "cause"),
    [
        ((0, 0, 0, 0, 0, 3), "still throttled by heat (thermal state severe"),
        ((0, *[0, 1] * 3), "3 measurements in a row"),
    ],
)
def test_rising_heat_gives_no_verdict(statuses, cause, on_path, run, release):
    heat(on_path, *statuses)
    assert cause in run("gate", release(), *GATE, status=3)


def test_a_sustained_run_records_heat(on_path, run, release):
    heat(on_path, 0, 0, 2)
    results = run("bench", release(), "--mode", "sustained", "--sustained-seconds", 0.1, "--json")
    assert results["devices"][0]["runs"][0]["timings"][0]["condition"]["thermal"] == "moderate"


def test_a_low_battery_gives_no_verdict(on_path, run, release):
    on_path("dumpsys", "echo '  level: 12'")
    assert "local: its battery is at 12%" in run("gate", release(), *GATE, status=3)


def test_a_second_job_waits_its_turn(run, release):
    first = get_device("local").claim()
    first.__enter__()
    assert "local: another job is using it, still" in run(
        "gate", release(), *GATE, "--wait", 0.1, status=3
    )
    threading.Timer(0.3, first.__exit__, (None, None, None)).start()
    run("gate", release(), *GATE)


@needs_qemu
def test_ctrl_c_keeps_what_was_measured_and_leaves_no_process(release, tmp_path):
    words = [
        "bench",
        release(abis=("x86_64", "aarch64")),
        "--device",
        "local",
        "--device",
        "qemu:max",
    ]
    with subprocess.Popen(
        [sys.executable, "-m", "ldrdeploy", *words, "--mode", "sustained", "--out", "out"],
        env=os.environ | {"TMPDIR": str(tmp_path / "tmp")},
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        wait_until((tmp_path / "tmp/ldrdeploy-local.lock").exists)
        wait_until(lambda: runners(tmp_path))
        process.send_signal(signal.SIGINT)
        output, _ = process.communicate(timeout=30)
    assert process.returncode == 3
    assert "local: it was interrupted" in output
    assert json.loads(Path("out/results.json").read_text())["devices"][1]["runs"][0]["instructions"]
    wait_until(lambda: not runners(tmp_path))


def runners(folder):
    return subprocess.run(
        ["grep", "-ls", f"^{folder}/.*runner", *Path("/proc").glob("[0-9]*/cmdline")],
        capture_output=True,
    ).stdout


def is_running(pid):
    status = Path("/proc", pid.strip(), "status")
    return status.exists() and "zombie" not in status.read_text()
