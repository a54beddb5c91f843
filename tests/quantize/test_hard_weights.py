"""Weights that training really leaves behind, and worse."""

import numpy as np
import pytest

from ldrdeploy.core.errors import DataError, ModelError
from ldrdeploy.graph import arithmetic, ops, reference
from ldrdeploy.quantize import Calibration
from ldrdeploy.quantize.rewrites.dead_channels import drop_dead_channels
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


def test_dead_channels_are_dropped_in_whole_vectors(localizer):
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


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "gain", "fault"),
    [
        ("a.project", np.inf, "is infinite or NaN"),
        ("last", np.nan, "is infinite or NaN"),
        ("a.project", 1e20, r"reaches .e\+2\d on calibration frame 1, which is too large"),
    ],
)
def test_a_model_that_overflows_is_named(localizer, name, gain, fault):
    source = with_rows(localizer, name, np.full(localizer[name].shape.channels, gain))
    with pytest.raises(ModelError, match=f"{name} {fault}"):
        Calibration(source, networks.frames(source, 2))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("model", "name", "gain"),
    [("segmenter", "logits", 1e8), ("localizer", "c.project", 1e-30)],
)
def test_extreme_layers_give_finite_weights_and_no_warning(model, name, gain):
    source = getattr(networks, model)()
    source = with_rows(source, name, np.full(source[name].shape.channels, gain))
    calibration = Calibration(source, networks.frames(source, 4))
    assert np.isfinite(list(calibration.layer_errors(NATIVE).values())).all()
    assert np.isfinite(networks.error(calibration.quantize(NATIVE), source, 2))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("target", ["core ml", "weights"])
@pytest.mark.parametrize("bias", [-50, -1e-9, 0])
@pytest.mark.parametrize("dead", [8, 3])
def test_channels_that_relu_always_zeroes_stay_within_float16(target, bias, dead):
    build = networks.Builder(side=16)
    stem = build.conv("stem", "image", 8, networks.RELU, kernel=3)
    live, quiet = (build.conv(name, stem, 8, networks.RELU, kernel=3) for name in ("live", "quiet"))
    joined = build.add("joined", ops.Concat(0), live, quiet, shape=(16, 16, 16))
    source = build.with_head(build.conv("last", joined, 8))
    weight, biases = source["quiet"].op.weight.copy(), source["quiet"].op.bias.copy()
    weight[:dead], biases[:dead] = -np.abs(weight[:dead]), bias
    source = edited(source, "quiet", weight=weight, bias=biases)

    graph = Calibration(source, networks.frames(source, 16)).quantize(TARGETS[target])
    unclipped = edited(graph, "quiet", low=-np.inf)["quiet"]
    image = reference.read_image(source.input, networks.frames(source, 1, 99)[0])
    stem_values = reference.compute(graph["stem"].op, [image], graph["stem"].shape)
    sums = reference.compute(unclipped.op, [stem_values], unclipped.shape)
    for values in (unclipped.op.weight, unclipped.op.bias, sums):
        assert np.abs(values).max() < np.finfo(np.float16).max
    assert networks.error(graph, source, 4, TARGETS[target]) < 1e-3


def test_a_frame_on_which_the_model_gives_nan_does_not_spoil_the_others():
    build = networks.Builder(side=16)
    features = build.conv("stem", "image", 8, networks.RELU, kernel=3)
    brightest = build.add("brightest", ops.Reduce("max", (0, 1, 2)), "image", shape=(1, 1, 1))
    one = build.add("one", ops.Binary("div"), brightest, brightest)
    source = build.with_head(build.add("scaled", ops.Binary("mul"), features, one))
    frames = [np.zeros((16, 16, 3), np.uint8), *networks.frames(source, 8)]
    assert networks.error(Calibration(source, frames).quantize(NATIVE), source, 4) < 1e-3


def test_frames_must_exist_and_have_the_size_of_the_input(localizer):
    with pytest.raises(DataError, match="no frames"):
        Calibration(localizer, [])
    with pytest.raises(DataError, match=r"frame 1 is uint8 \(8, 8, 3\)"):
        Calibration(localizer, networks.pictures(1, side=8))
