"""The promises of docs/architecture.md that no import rule can hold."""

import _thread
import re
import signal
import threading
import time
from pathlib import Path

import pytest

import ldrdeploy
from ldrdeploy.codegen.library import model as compiler
from ldrdeploy.core.subject import Subject
from ldrdeploy.core.tasks import Tasks, checkpoint
from ldrdeploy.pipeline.results import find_results
from ldrdeploy.targets import TARGETS
from tests.devices.timings import results, save
from tests.release.project import artifacts, contents, run, run_json

RELEASE = "release model.onnx --data labels.csv --calibration calibration"


def test_a_new_target_is_one_folder_and_one_line(project, monkeypatch):
    monkeypatch.setitem(TARGETS, "madeup", "tests.release.made_up")
    manifest = run_json(f"{RELEASE} --target madeup --out new")
    assert [one["engine"] for one in manifest["accuracy"]][1] == "Made-up engine"
    assert "protobuf" in manifest["versions"]
    (timed,) = run_json("bench new --data labels.csv")["devices"][0]["runs"]
    assert timed["timings"][0]["summary"]["p50_ms"] > 0
    assert timed["accuracy"]["drop"] == manifest["accuracy"][1]["drop"]
    gate = "gate new --device local --data labels.csv --out gated --max-latency-ms"
    run(f"{gate} 1000")
    assert ldrdeploy.load("new").runner.engine == "Made-up engine"
    assert '"present": true' in run("locate new frames/00-photo.png --target madeup").stdout
    run("verify new --require-device --results gated")
    assert "madeup/int8 on local, max-latency-ms" in run(f"{gate} 1e-6", 1).stdout


def test_only_gates_makes_a_check():
    package = Path(ldrdeploy.__file__).parent
    making = re.compile(r"\bCheck\(|Verdict\.of\(|\.requiring\(")
    makers = {file for file in package.rglob("*.py") if making.search(file.read_text())}
    assert {file.parent.name for file in makers - {package / "records/verdict.py"}} == {"gates"}


@pytest.mark.parametrize(
    "subject",
    [
        Subject("float"),
        Subject("ios", "int8-weights"),
        Subject("android", "int8", "camera"),
        Subject("linux", "int8", device="ssh:a/b on c #2 (big camera)"),
    ],
)
def test_a_subject_is_stored_as_text_and_read_back(subject):
    assert Subject.parse(str(subject)) == subject


def test_results_of_format_1_keep_their_instruction_counts(tmp_path):
    old = results("qemu:max", [1.0], layers=[("stem", 5000.0)], instructions=5000)
    old.results_format = 1
    ((device,),) = (one.devices for one in find_results([save(tmp_path / "old", old)]))
    assert device.accuracy_only
    assert (device.runs[0].layers, device.runs[0].layer_instructions) == ([], [("stem", 5000)])


def test_leaving_a_pool_by_an_error_stops_its_jobs_and_theirs():
    def forever():
        while True:
            checkpoint()
            time.sleep(0.01)

    def nested():
        with Tasks(1) as inner:
            inner.submit(forever).result()

    before = set(threading.enumerate())
    with pytest.raises(ZeroDivisionError), Tasks(1) as pool:
        pool.submit(nested)
        time.sleep(0.05)
        raise ZeroDivisionError
    assert set(threading.enumerate()) <= before


def test_an_interrupted_release_leaves_no_thread_and_no_file(project, request):
    # A shell starts its background jobs with Ctrl-C ignored.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))

    def press_control_c():
        while not any(project.glob(".release.partial-*/new/graphs/linux*")):
            time.sleep(0.005)
        _thread.interrupt_main()

    files, threads = contents(project), set(threading.enumerate())
    (user := threading.Thread(target=press_control_c, daemon=True)).start()
    with pytest.raises(KeyboardInterrupt):
        frames = {"data": "labels.csv", "calibration": "calibration"}
        ldrdeploy.release("model.onnx", **frames, targets=["linux"], no_cache=True)
    user.join()
    assert set(threading.enumerate()) <= threads
    assert contents(project) == files


def test_another_name_or_version_recompiles_no_kernel(project, monkeypatch):
    def refuse(*_, **__):
        raise AssertionError("a kernel was compiled again")

    monkeypatch.setattr(compiler, "write_llvm", refuse)
    run("compile release --target linux --name Cards --version 2.0")
    assert (project / "compiled/linux/x86_64/libcards.so").exists()


def test_intermediates_are_kept_and_change_no_byte(project):
    printed = run("compile release --target linux --keep-intermediates kept --verbose").stderr
    assert "ldrdeploy.codegen" in printed
    assert {".ll", ".s"} < {file.suffix for file in Path("kept").rglob("*") if file.is_file()}
    assert artifacts(project / "compiled").items() <= artifacts(project / "release").items()
    assert "is in use" in run("compile release --keep-intermediates kept", 2).stderr
    assert not run("compile release --target linux").stderr
