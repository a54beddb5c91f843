import numpy as np
import pytest
from click.testing import CliRunner

from benchmarks import timing

for peer in ("ai_edge_litert", "ncnn", "nncf"):
    pytest.importorskip(peer, reason="the benchmark extra is not installed")

from benchmarks import latency  # noqa: E402
from benchmarks.peers import Field  # noqa: E402


def test_every_peer_runs_the_model_and_matches_it(tiny_model):
    arguments = [str(tiny_model), "--rounds", "1", "--frames", "8", "--profile"]
    output = CliRunner().invoke(latency.main, arguments, catch_exceptions=False).stdout
    assert "Not timed" not in output
    assert "does not match" not in output
    for runtime in ("ldrdeploy", "OpenVINO", "ONNX Runtime", "LiteRT", "ncnn"):
        assert f"\n| {runtime}" in output
    assert "depthwise 3x3/2" in output


def test_a_wrong_peer_is_marked_and_a_missing_one_is_named():
    outputs = np.random.default_rng(0).normal(size=(8, 8))
    errors = {"stuck": timing.relative_error(outputs[[0] * 8], outputs)}
    field = Field({"stuck": None}, errors, {"absent": "It lacks an operator."})
    report = field.report({timing.OURS: np.array([10.0]), "stuck": np.array([25.0])}, 0.01)
    assert "| stuck (does not match the float model) | 25 | 2.50 " in report
    assert "Not timed: absent. It lacks an operator." in report
