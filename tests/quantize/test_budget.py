import contextlib
import logging
import threading

import numpy as np
import pytest

from ldrdeploy.core.errors import InputError
from ldrdeploy.core.tasks import Cancelled, Tasks, pause
from ldrdeploy.graph import ops, reference
from ldrdeploy.quantize import Calibration, fit_budget, forced_float_layers
from tests.quantize import networks
from tests.quantize.networks import LINEAR, NATIVE, TARGETS


@pytest.fixture(scope="module")
def fragile():
    """`weak` reads a small signal on top of a large constant, which eight bits cannot hold."""
    build = networks.Builder()
    tensor = build.block("a", build.conv("stem", "image", 8, kernel=3, stride=2), 16, 8, stride=2)
    constant = ops.Constant(np.full(8, 300, np.float32))
    lifted = build.add(
        "lifted", ops.Binary("add"), tensor, build.add("big", constant, shape=(8, 1, 1))
    )
    graph = build.with_head(build.block("b", build.conv("weak", lifted, 8, LINEAR), 16, 16))
    return Calibration(graph, networks.frames(graph, 32))


def names(fit):
    return [layer.name for layer in fit.float_layers]


def test_nothing_stays_in_float_when_int8_meets_the_budget(calibration):
    fit = fit_budget(calibration, NATIVE, 0.02)
    assert fit.met and not fit.float_layers and 0 < fit.drop < 0.02


@pytest.mark.parametrize("target", ["native", "openvino", "core ml"])
def test_the_one_fragile_layer_is_found_and_kept_in_float(fragile, target):
    plain = fit_budget(fragile, TARGETS[target], 0.015, precision="int8")
    fit = fit_budget(fragile, TARGETS[target], 0.015)
    assert not plain.met and not plain.float_layers
    assert fit.met and names(fit) == ["weak"]
    assert fit.float_layers[0].error_share > 0.9 and 0 < fit.float_layers[0].work_share < 0.1
    assert fit.graph["weak"].op.integer is None and fit.graph["lifted"].quantization is None
    before, after = (
        networks.error(f.graph, fragile.source, 12, TARGETS[target]) for f in (plain, fit)
    )
    assert after < 0.2 * before


def test_a_tighter_budget_raises_more_layers_and_zero_raises_all(calibration):
    drop = fit_budget(calibration, NATIVE, 1).drop
    fits = [fit_budget(calibration, NATIVE, share * drop) for share in (0.8, 0.3, 0)]
    assert all(fit.met for fit in fits)
    assert (
        0 < len(fits[0].float_layers) < len(fits[1].float_layers) < len(fits[2].float_layers) == 14
    )
    assert fits[2].graph is calibration.source


def test_labels_forgive_drift_that_is_far_below_the_float_model_s_own_error(calibration):
    random = np.random.default_rng(0)
    truths = [
        reference.outputs(calibration.source, rgb)["corners"].reshape(4, 2)
        + random.normal(0, 0.03, (4, 2))
        for rgb in calibration.frames
    ]
    budget = 0.8 * fit_budget(calibration, NATIVE, 1).drop
    assert not fit_budget(calibration, NATIVE, budget, truths).float_layers


def test_masks_are_scored_by_their_overlap():
    graph = networks.segmenter()
    calibration = Calibration(graph, networks.frames(graph, 16))
    truths = [reference.outputs(graph, rgb)["mask"] > 0.5 for rgb in calibration.frames]
    larger = [truth.repeat(2, 0).repeat(2, 1) for truth in truths]
    drop = fit_budget(calibration, NATIVE, 0.05).drop
    assert 0 < drop == pytest.approx(fit_budget(calibration, NATIVE, 0.05, larger).drop, abs=1e-3)


def test_precision_overrides_the_search(fragile):
    fit = fit_budget(fragile, NATIVE, 0.015, precision="stem, b.*")
    assert names(fit) == ["stem", "b.expand", "b.filter", "b.project"]
    assert not fit.met and fit.graph["weak"].op.integer


@pytest.mark.parametrize(
    ("precision", "count"), [("auto", 0), (" INT8 ", 0), ("float", 14), ("stem,", 1)]
)
def test_values_of_precision(localizer, precision, count):
    assert len(forced_float_layers(localizer, precision)) == count


@pytest.mark.parametrize("precision", ["fp16", "stem,stme", "corners", "", ","])
def test_an_unknown_layer_is_refused(localizer, precision):
    with pytest.raises(InputError, match=r"--precision: no INT8 layer matches .* such as stem"):
        forced_float_layers(localizer, precision)


def test_shares_of_the_error_add_up_and_point_at_the_fragile_tensor(fragile):
    shares = fragile.layer_errors(NATIVE)
    assert sum(shares.values()) == pytest.approx(1)
    assert max(shares, key=shares.get) == "lifted"


def test_each_pass_and_each_decision_of_the_search_is_logged(fragile, caplog):
    with caplog.at_level(logging.DEBUG, "ldrdeploy.quantize"):
        fit_budget(Calibration(fragile.source, fragile.frames), TARGETS["core ml"], 0.015)
    passes = [r.getMessage().split()[0] for r in caplog.records if r.name.endswith(".passes")]
    expected = "Rounded Dropped Rotated Calibrated Duplicated Equalised Rounded Corrected"
    assert passes[:8] == expected.split()
    assert "and chose ('weak',) to reach" in caplog.text


def test_a_cancelled_calibration_stops_at_the_next_frame(localizer):
    started, read = threading.Event(), []

    def frames():
        for rgb in networks.frames(localizer, 8):
            read.append(rgb)
            started.set()
            with contextlib.suppress(Cancelled):
                pause(10)
            yield rgb

    with pytest.raises(KeyboardInterrupt), Tasks(1) as tasks:
        job = tasks.submit(Calibration, localizer, frames())
        started.wait()
        raise KeyboardInterrupt
    assert isinstance(job.exception(), Cancelled) and len(read) == 1
