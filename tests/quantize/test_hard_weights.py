"""Weights that training really leaves behind, and worse."""

import numpy as np
import pytest

from ldrdeploy.errors import DataError, ModelError
from ldrdeploy.graph import arithmetic, ops, reference
from ldrdeploy.quantize import Calibration
from ldrdeploy.quantize.dead import drop_dead_channels
from tests.quantize import networks
from tests.quantize.networks import NATIVE, TARGETS, edited


def with_rows(graph, name, gain, bias=None):
    conv, gain = graph[name].op, np.float32(gain)
    bias = conv.bias * gain if bias is None else np.float32(bias)
    return edited(graph, name, weight=conv.weight * gain.reshape(-1, 1, 1, 1), bias=bias)


def with_columns(graph, name, gain):
    weight = graph[name].op.weight * np.float32(gain).reshape(-1, 1, 1)
    return edited(graph, name, weight=weight)


def dead_channels(graph):
    """Of b's 32, the first 10 are never on, the next 4 constant, and the next 4 unread."""
    place, expand = np.arange(32), graph["b.expand"].op
    graph = with_rows(graph, "b.expand", place >= 10, np.where(place < 10, -1, expand.bias))
    graph = with_rows(graph, "b.filter", (place < 10) | (place >= 14), graph["b.filter"].op.bias)
    return with_columns(graph, "b.project", (place < 14) | (place >= 18))


def dead_layer(graph):
    return with_rows(graph, "d.expand", np.zeros(48), np.full(48, -1))


def tiny_weights(graph):
    gain = np.where(np.arange(48) % 3, 1, 1e-30)
    return with_rows(graph, "c.expand", gain, graph["c.expand"].op.bias)


def distant_channels(graph):
    gain = 10.0 ** -np.linspace(0, 5, 48)
    return with_columns(with_rows(graph, "c.filter", gain), "c.project", 1 / gain)


def distant_streams(graph):
    gain = 10.0 ** np.linspace(-4, 4, 12)
    graph = with_rows(with_rows(graph, "c.project", gain), "d.project", gain)
    return with_columns(with_columns(graph, "d.expand", 1 / gain), "last", 1 / gain)


def huge_biases(graph):
    hard = np.arange(64) < 8
    bias = np.where(hard, [3e4, -3e4] * 32, graph["last"].op.bias)
    return with_rows(graph, "last", np.where(hard, 1e-6, 1), bias)


def large_sums(graph):
    """All of a row's weights equal, so that its products add up far beyond 16 bits."""
    return edited(graph, "d.project", weight=np.full_like(graph["d.project"].op.weight, 0.05))


def hair_trigger(graph):
    """One channel jumps from 0 to 6 within a single step of its input."""
    return with_rows(graph, "a.filter", np.where(np.arange(32) == 3, 2e3, 1))


HARD = (
    dead_channels,
    dead_layer,
    tiny_weights,
    distant_channels,
    distant_streams,
    huge_biases,
    large_sums,
    hair_trigger,
)


@pytest.fixture(scope="module")
def usual_errors(calibration, localizer):
    return {
        t: networks.error(calibration.quantize(c), localizer, 12, c) for t, c in TARGETS.items()
    }


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("harden", HARD)
def test_hard_weights_cost_little_accuracy(localizer, usual_errors, harden):
    source = harden(localizer)
    calibration = Calibration(source, networks.frames(source, 32))
    for target, constraints in TARGETS.items():
        graph = calibration.quantize(constraints)
        assert networks.error(graph, source, 12, constraints) < 3 * usual_errors[target], target

    graph = calibration.quantize(NATIVE)
    layers = [node for node in graph.nodes if isinstance(node.op, ops.Conv) and node.op.integer]
    assert len(layers) >= 14 - (harden is hair_trigger)
    for node in layers:
        products = 255 * np.abs(node.op.integer.weight.astype(int)).sum((1, 2, 3))
        assert (np.abs(arithmetic.integer_terms(graph, node).bias) + products).max() < 2**31


def test_provably_dead_channels_are_dropped(localizer):
    source = dead_channels(localizer)
    graph = drop_dead_channels(source)
    assert graph["b.expand"].shape.channels == graph["b.filter"].op.groups == 32 - 18
    assert networks.error(graph, source, 4) < 1e-6


def test_their_lanes_are_given_up_in_whole_vectors(localizer):
    source = dead_channels(localizer)
    graph = Calibration(source, networks.frames(source, 8)).quantize(NATIVE)
    assert graph["b.expand"].shape.channels == 16


def test_a_channel_that_only_some_other_image_turns_on_is_kept(localizer):
    stem = localizer["stem"].op
    weight, bias = stem.weight.copy(), stem.bias.copy()
    weight[0], bias[0] = 1, 1 - 27 * 255
    source = edited(localizer, "stem", weight=weight, bias=bias)
    assert reference.run(source, np.full((32, 32, 3), 255, np.uint8))["stem"][0].any()
    assert drop_dead_channels(source)["stem"].shape.channels == 16


def test_a_constant_that_meets_padding_is_kept(localizer):
    source = with_rows(localizer, "b.expand", np.arange(32) > 0, np.ones(32))
    graph = drop_dead_channels(source)
    assert graph["b.expand"].shape.channels == 32


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("level", [0, 255])
def test_one_blank_frame_still_gives_finite_outputs(localizer, level):
    calibration = Calibration(localizer, [np.full((32, 32, 3), level, np.uint8)])
    for constraints in TARGETS.values():
        assert np.isfinite(networks.error(calibration.quantize(constraints), localizer, 2))


def test_a_model_that_overflows_is_named(localizer):
    source = with_rows(localizer, "a.project", np.full(8, np.inf))
    with np.errstate(all="ignore"), pytest.raises(ModelError, match=r"a\.project is infinite"):
        Calibration(source, networks.frames(source, 2))


def test_frames_must_exist_and_have_the_size_of_the_input(localizer):
    with pytest.raises(DataError, match="no frames"):
        Calibration(localizer, [])
    with pytest.raises(DataError, match=r"frame 1 is uint8 \(8, 8, 3\)"):
        Calibration(localizer, networks.pictures(1, side=8))
