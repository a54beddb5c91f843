"""What `--out` may and may not replace, and what `verify` notices afterwards."""

import json
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from ldrdeploy.pipeline import release as pipeline
from ldrdeploy.pipeline.draft import drafting
from ldrdeploy.records.release import Release
from tests.release.project import contents, run, run_json

QUICK = "release model.onnx --data labels.csv --calibration calibration --target linux"


def test_a_release_replaces_an_earlier_one_whole(project):
    (project / "release/.DS_Store").touch()
    run(QUICK)
    assert not (project / "release/ios").exists()
    assert not list(project.glob(".release*"))
    run("verify release")


def test_what_file_managers_leave_does_not_block_a_folder(project):
    (project / "empty").mkdir()
    for name in (".DS_Store", "._.DS_Store", "Thumbs.db", "desktop.ini"):
        (project / "empty" / name).touch()
    run("optimize model.onnx --out empty")
    assert Release.open("empty").manifest.stage == "optimize"


def test_a_folder_with_another_manifest_is_the_users(project):
    (project / "app").mkdir()
    (project / "app/manifest.json").write_text('{"name": "My scanner app"}')
    assert "holds manifest.json" in run("optimize model.onnx --out app", 2).stderr
    run("optimize model.onnx --out app/model")


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS has only UTF-8 file names")
def test_a_name_that_is_not_utf8_is_recorded_with_escapes(project):
    shutil.move("model.onnx", name := os.fsdecode(b"mod\xe8le.onnx"))
    run(["optimize", name, "--out", "optimized"])
    assert Release.open("optimized").manifest.model.name == r"mod\xe8le.onnx"


def test_a_log_has_a_line_for_each_stage_beside_clean_json(project):
    result = run(f"{QUICK} --no-cache --json")
    assert json.loads(result.stdout)["stage"] == "release"
    stages = [line.split()[0] for line in result.stderr.splitlines() if line.endswith("...")]
    assert {"Reading", "Quantizing", "Compiling", "Scoring", "Measuring"} <= set(stages)
    assert "Measuring ranges" not in result.stderr


@pytest.mark.parametrize("name", ["notes.txt", "linux/mine/app.c", "linux/ldrnet.h"])
def test_a_file_that_the_user_wrote_is_never_deleted(project, name):
    (path := project / "release" / name).parent.mkdir(exist_ok=True)
    path.write_text("mine")
    before = contents(project)
    assert name in run(QUICK, 2).stderr
    assert contents(project) == before


@pytest.mark.parametrize("out", ["frames", "labels.csv", ".", "labels.csv/below"])
def test_other_places_are_refused(project, out):
    before = contents(project)
    assert "--out" in run(f"{QUICK} --out {out}", 2).stderr
    assert contents(project) == before


def test_a_file_that_appears_during_the_run_is_kept_too(project):
    with drafting("release", Release.open("release").manifest) as draft:
        (project / "release/late.txt").write_text("mine")
        assert draft.publish().folder == project / "release.new"
    assert (project / "release/late.txt").exists()


def test_a_failed_release_goes_beside_one_that_passed(project):
    before = contents(project / "release")
    result = run(f"{QUICK} --precision int8 --max-drop 0", 1)
    assert "release.failed" in result.stderr
    assert contents(project / "release") == before
    assert (project / "release.failed/FAILED.txt").exists()


@pytest.mark.parametrize("failure", [KeyboardInterrupt, ZeroDivisionError, OSError])
def test_a_run_that_is_cut_short_decides_nothing_and_leaves_nothing(project, monkeypatch, failure):
    def fail(*_):
        raise failure

    monkeypatch.setattr(pipeline, "run_on_devices", fail)
    before = contents(project)
    run(QUICK, 3)
    assert contents(project) == before


def test_a_library_that_fails_on_a_full_disk_names_the_folder(project, monkeypatch):
    def fail(*_):
        raise RuntimeError("basic_ios::clear: iostream error")

    def usage(path):
        return SimpleNamespace(free=0 if ".release.partial" in str(path) else 1 << 30)

    monkeypatch.setattr(pipeline, "run_on_devices", fail)
    monkeypatch.setattr(shutil, "disk_usage", usage)
    assert run(QUICK, 3).stderr.endswith("Error: release: No space left on device.\n")


def test_a_run_killed_between_its_renames_is_undone_by_the_next(project):
    manifest, before = Release.open("release").manifest, contents(project)
    (project / ".release.partial-x/new").mkdir(parents=True)
    shutil.move("release", ".release.partial-x/earlier")
    with drafting("release", manifest):
        pass
    assert contents(project) == before


def test_runs_into_one_folder_leave_one_whole_release(project):
    manifest = Release.open("release").manifest

    def write(number):
        with drafting("shared", manifest) as draft:
            for name in "ab":
                (draft.folder / name).write_text(str(number))
            draft.publish()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(16)))
    assert (project / "shared/a").read_text() == (project / "shared/b").read_text()
    assert [path.name for path in project.glob("*shared*")] == ["shared"]


@pytest.mark.parametrize(
    ("damage", "finding"),
    [
        (lambda path: path.write_bytes(path.read_bytes() + b" "), "model.bin has changed"),
        (lambda path: path.unlink(), "model.bin is missing"),
        (lambda path: path.with_name("more").touch(), "more is not part of the release"),
    ],
)
def test_verify_names_a_changed_missing_or_extra_file(project, damage, finding):
    damage(project / "release/openvino/model.bin")
    assert finding in run("verify release", 1).stdout


def test_verify_notices_an_edited_manifest(project):
    path = project / "release/manifest.json"
    path.write_text(path.read_text().replace('"max_drop": 0.005', '"max_drop": 0.001'))
    assert "manifest.json has changed" in run("verify release", 1).stdout


def test_verify_looks_inside_the_artifacts(project):
    run("verify release")
    shutil.copy("release/linux/x86_64/libldrnet.so", "release/linux/aarch64")
    Release.seal(project / "release", Release.open("release").manifest)
    checks = run_json("verify release", 1)["checks"]
    assert {(c["subject"], c["gate"]) for c in checks if c["status"] == "fail"} == {
        ("linux", "contents")
    }


def test_verify_can_require_a_device_for_each_target(project):
    checks = run_json("verify release --require-device", 1)["checks"]
    required = {c["subject"]: c["status"] for c in checks if c["gate"] == "require-device"}
    assert (required["android"], required["openvino"]) == ("fail", "pass")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "damaged"),
        ("[]", "not the manifest"),
        ('{"tool": "ldrdeploy", "format": 3}', "format 3"),
        ('{"tool": "ldrdeploy", "format": 1}', "damaged at model"),
    ],
)
def test_a_manifest_that_cannot_be_read_is_named(project, text, cause):
    (project / "release/manifest.json").write_text(text)
    assert cause in run("verify release", 2).stderr
