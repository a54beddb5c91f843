"""`release` from end to end, on real artifacts of a tiny model."""

import json
import re
import shutil
from dataclasses import replace

import cv2
import numpy as np
import onnx
import pytest

import ldrdeploy
from ldrdeploy import quantize
from ldrdeploy.devices import qemu
from ldrdeploy.devices.protocol import RunnerSession
from ldrdeploy.measure import accuracy as evaluation
from ldrdeploy.targets import TARGETS, get_target
from tests.release.project import HEADER, artifacts, contents, run, run_json, write_model

RELEASE = "release model.onnx --data labels.csv --calibration calibration"
QUICK = f"{RELEASE} --target openvino"
needs_qemu = pytest.mark.skipif(not qemu.emulator("aarch64"), reason="qemu-user is not installed")


def problems(manifest):
    checks = manifest["verdict"]["checks"]
    return {(check["subject"], check["gate"]) for check in checks if check["status"] != "pass"}


def drop_a_frame(project, line):
    """Other frames, so that scores are not taken from the cache, or left there for other tests."""
    lines = (project / "labels.csv").read_text().splitlines(keepends=True)
    (project / "labels.csv").write_text("".join(lines[:line] + lines[line + 1 :]))


def test_the_release_has_the_public_layout_and_no_path_or_photo(project, tmp_path_factory):
    files = contents(project / "release")
    assert {
        *("manifest.json", "report.html", "onnx/model.fp32.onnx", "onnx/model.int8.onnx"),
        *("ios/Package.swift", "openvino/model.xml", "openvino/model.bin", "linux/ldrnet.h"),
        *("android/ldrnet.aar", "android/ldrnet.h", "linux/aarch64/libldrnet.so"),
        *(f"android/{abi}/libldrnet.so" for abi in ("arm64-v8a", "armeabi-v7a", "x86_64")),
    } <= files.keys()
    manifest = json.loads(files.pop("manifest.json"))
    assert (manifest["format"], manifest["verdict"]["status"]) == (2, "pass")
    assert manifest["files"].keys() == files.keys()
    scored = {record["subject"]: record["provenance"] for record in manifest["accuracy"]}
    assert scored.keys() >= {"float", "onnx/int8", *(f"{name}/int8" for name in TARGETS)}
    everything = b"".join(contents(project / "release").values())
    assert str(tmp_path_factory.getbasetemp()).encode() not in everything
    page = files["report.html"].decode()
    assert not re.search(r"<script|<img|<image|<link|https?:", page)
    assert "not measured" in page


def test_an_unchanged_rerun_builds_nothing_but_times_again(project, monkeypatch):
    def refuse(*_):
        raise AssertionError("a stage ran again")

    monkeypatch.setattr(quantize, "Calibration", refuse)
    monkeypatch.setattr(evaluation.Evaluation, "_pass", refuse)
    for name in TARGETS:
        monkeypatch.setattr(get_target(name), "build", refuse)
    assert "PASSED" in run(f"{RELEASE} --out again").stdout
    first, second = (contents(project / name) for name in ("release", "again"))
    assert artifacts(project / "again") == artifacts(project / "release")
    assert (
        json.loads(first["results.json"])["devices"]
        != json.loads(second["results.json"])["devices"]
    )


def test_the_stages_one_at_a_time_give_the_same_bytes(project):
    run("optimize model.onnx")
    run("calibrate optimized --calibration calibration")
    run("compile calibrated --out elsewhere/compiled")
    assert artifacts(project / "elsewhere/compiled") == artifacts(project / "release")
    assert (project / "elsewhere/compiled/UNGATED.txt").exists()
    assert "gates nothing" in run("verify calibrated", 1).stdout


def test_a_release_rebuilds_from_its_saved_models_under_another_name(project):
    (project / "model.onnx").unlink()
    manifest = run_json("compile release --target ios --name Cards")
    assert list(manifest["targets"]) == ["ios"]
    assert manifest["packaging"]["java_package"] == "org.ldrdeploy.cards"
    assert any((project / "compiled").rglob("Cards.mlpackage"))


def test_the_gate_judges_the_saved_file(project, monkeypatch):
    """A compiler that turns the corners round fails, though the quantized model is right."""
    target = get_target("openvino")

    def faulty_build(graphs, packaging, folder, *_, build=target.build):
        graph = graphs["int8"]
        head = graph[graph.outputs["corners"]]
        turned = {name: np.roll(getattr(head.op, name), 4, 0) for name in ("weight", "bias")}
        build(
            {"int8": graph.replacing([replace(head, op=replace(head.op, **turned))])},
            packaging,
            folder,
        )

    monkeypatch.setattr(target, "build", faulty_build)
    manifest = run_json(f"{QUICK} --no-cache --out bad", 1)
    assert problems(manifest) == {("openvino/int8", "corner-order")}
    assert "Do not ship" in (project / "bad/FAILED.txt").read_text()
    assert "FAILED" in (project / "bad/report.html").read_text()
    run("verify bad", 1)


@needs_qemu
def test_an_arm_library_that_differs_from_the_scored_one_fails(project, monkeypatch):
    verdict = ldrdeploy.Release.open("release").manifest.verdict
    assert [check.status for check in verdict.checks if check.gate == "arm"] == ["pass"] * 3

    def off_by_a_little(self, rgb, real=RunnerSession.infer):
        outputs, took = real(self, rgb)
        return outputs | {"corners": outputs["corners"] + 1e-3}, took

    monkeypatch.setattr(RunnerSession, "infer", off_by_a_little)
    drop_a_frame(project, 1)
    manifest = run_json(f"{RELEASE} --target linux --out bad", 1)
    assert problems(manifest) == {("linux/int8 on aarch64", "arm")}


@needs_qemu
def test_the_arm_check_asks_which_instruction_set_ran(project, monkeypatch):
    emulations = ldrdeploy.Release.open("release").manifest.emulations
    assert {one.ran for one in emulations} == {"neon", "dotprod", "i8mm", "armv7"}
    monkeypatch.setattr(qemu, "arm_cpus", lambda: {"cortex-a72": "dotprod"})
    manifest = run_json(f"{RELEASE} --target linux --out untested", 3)
    (check,) = [one for one in manifest["verdict"]["checks"] if one["status"] != "pass"]
    assert "it ran neon, so its dotprod kernels were not tested" in check["message"]


def test_the_camera_path_is_gated_by_itself(project, monkeypatch):
    runner = type(ldrdeploy.load("release", "linux").runner)

    def cropped(self, rgb, refine, real=runner.run_frame):
        outputs = real(self, rgb, refine)
        return outputs | {"corners": outputs["corners"] * 0.97}

    monkeypatch.setattr(runner, "run_frame", cropped)
    drop_a_frame(project, 2)
    manifest = run_json(f"{RELEASE} --target linux --out bad", 1)
    assert problems(manifest) == {("linux/int8 camera", "max-drop")}


def test_a_budget_that_int8_misses_is_met_by_raising_layers(project):
    scores = {str(one.subject): one for one in ldrdeploy.Release.open("release").manifest.accuracy}
    flags = f"{QUICK} --no-labels --max-drop {scores['openvino/int8'].drop.value / 3}"
    assert ("openvino/int8", "max-drop") in problems(run_json(f"{flags} --precision int8", 1))
    variant = run_json(f"{flags} --out met")["targets"]["openvino"]["int8"]
    assert variant["raised"] and variant["raised_time"] > 0
    assert variant["raised"][0]["name"] in (project / "met/report.html").read_text()


def test_frames_that_calibrate_never_gate(project):
    manifest = run_json("release model.onnx --data labels.csv --target openvino --out split")
    assert (manifest["calibration"]["frames"], manifest["evaluation"]["frames"]) == (10, 30)
    assert any("small" in note for note in manifest["notes"])
    assert run_json("evaluate split --data labels.csv")["frames"] == 30
    refusal = run("release model.onnx --data labels.csv --calibration frames", 2)
    assert "never gate" in refusal.stderr


def test_a_worse_and_larger_model_fails_against_the_baseline(project):
    same = run_json(f"{QUICK} --baseline release --out same")
    assert {"max-regression", "max-size-growth"} <= {c["gate"] for c in same["verdict"]["checks"]}
    write_model(project / "model.onnx", seed=1, features=1024)
    worse = run_json(f"{QUICK} --baseline release --out worse", 1)
    assert problems(worse) == {
        ("openvino/int8", "max-regression"),
        ("openvino/int8 refined", "max-regression"),
        ("openvino", "max-size-growth"),
    }


def test_a_latency_ceiling_is_gated_on_the_named_device(project):
    manifest = run_json(f"{RELEASE} --target linux --device local --max-latency-ms 1e-5", 1)
    assert problems(manifest) == {("linux/int8 on local", "max-latency-ms")}


def test_frames_too_many_to_keep_score_the_same(project, monkeypatch):
    line = "evaluate release --data labels.csv --target linux --target openvino --no-cache"
    kept = run_json(line)
    monkeypatch.setattr(evaluation, "_KEPT_BYTES", 0)
    assert run_json(line) == kept


def test_names_stay_text_in_the_report_and_the_terminal(project):
    name = "<b>[red]x&.onnx"
    shutil.copy("model.onnx", name)
    labels = project / "labels.csv"
    labels.write_text(labels.read_text().replace(",1\n", ",<i>[bold]\n", 20))
    run(QUICK.replace("model.onnx", name))
    page = (project / "release/report.html").read_text()
    assert "&lt;b&gt;[red]x&amp;" in page and "&lt;i&gt;[bold]" in page and "<i>" not in page
    assert "<i>[bold]" in run("evaluate model.onnx --data labels.csv").stdout


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("release", "--sample"),
        ("release model.onnx", "--data"),
        ("release labels.csv --data labels.csv", "labels.csv"),
        ("release --sample model.onnx", "brings its own"),
        (f"{RELEASE} --precision nothing", "--precision"),
        (f"{RELEASE} --resize lanczos", "--resize"),
        (f"{RELEASE} --name 1;x", "--name"),
        (f"{RELEASE} --max-drop nan", "finite"),
        (f"{RELEASE} --device phone", "not a device"),
        (f"{RELEASE} --max-latency-ms 3", "--device"),
        (f"{RELEASE} --max-regression 0.01", "--baseline"),
        (f"{RELEASE} --baseline frames", "not a release"),
        ("compile model.onnx", "not a release"),
        ("evaluate release --data labels.csv --bgr", "--bgr"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(project, line, cause):
    before = contents(project)
    assert cause in run(line, 2).stderr
    assert contents(project) == before


def test_inspect_tells_what_pruning_removes(project):
    found = run_json("inspect model.onnx")
    assert found["pruned_parameters"] == 192 * (32 + 1)
    assert found["unsupported"] == {name: [] for name in TARGETS}


def test_a_mask_model_is_gated_by_its_iou(project):
    """The model marks what is bright, and the frames show a white page on black."""
    model = onnx.parser.parse_model(
        """<ir_version: 8, opset_import: ["": 17]>
        bright (float[1, 3, 32, 32] image) => (float[1, 1, 32, 32] mask)
        <float[2, 3, 1, 1] mix = {1, 1, 1, 1, 0, 1}, float[1, 2, 1, 1] weight = {4, 2},
         float[1] bias = {-8}> {
            mixed = Conv(image, mix)
            features = Relu(mixed)
            logits = Conv(features, weight, bias)
            mask = Sigmoid(logits)
        }"""
    )
    onnx.save(model, "mask.onnx")
    rows = []
    for index in range(40):
        x, y = 8 + 2 * (index % 8), 4 + 2 * (index // 8)
        page = np.zeros((64, 64, 3), np.uint8)
        page[y : y + 40, x : x + 30] = 255
        cv2.imwrite(f"{index}-page.png", page)
        rows.append(f"{index}-page.png,{x},{y},{x},{y + 40},{x + 30},{y + 40},{x + 30},{y},1\n")
    (project / "pages.csv").write_text(HEADER + "".join(rows))
    manifest = run_json("release mask.onnx --data pages.csv --target linux --out masks")
    scores = {one["subject"]: one["jaccard"]["value"] for one in manifest["accuracy"]}
    assert scores.pop("linux/int8 refined") == pytest.approx(1, abs=1e-3)
    assert scores == dict.fromkeys(["float", "linux/int8", "linux/int8 camera", "onnx/int8"], 1)
    assert "mask IoU" in (project / "masks/report.html").read_text()
