"""Corner heatmaps. The maps are drawn, so that the right corners are known exactly."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, logit

from ldrdeploy.core.document import Document
from ldrdeploy.core.errors import ModelError
from ldrdeploy.core.packaging import Packaging
from ldrdeploy.graph import Shape, ops, reference
from ldrdeploy.graph.export import FloatRunner
from ldrdeploy.importer import heatmaps, probing
from ldrdeploy.importer.draft import DraftGraph
from ldrdeploy.quantize import Calibration
from ldrdeploy.targets import get_target
from tests.importer.building import STEM, parse

WIDTH, HEIGHT = SIZE = 32, 24
CORNERS = np.array([[6.3, 4.8], [5.1, 19.4], [26.7, 18.2], [24.5, 5.0]])
"""In cells, of which the first covers 0 to 1."""
RIVALS = np.array([[20.2, 4.8], [5.1, 7.3], [9.9, 6.6], [12.0, 17.5]])
"""Second peaks: one in its corner's row, one in its column, and two in neither."""


def gaussians(centres, sigma=1.5, size=SIZE):
    x, y = (np.arange(side) + 0.5 - centres[:, [axis]] for axis, side in enumerate(size))
    return np.exp(-(x[:, None] ** 2 + y[:, :, None] ** 2) / (2 * sigma**2))


def as_logits(probabilities):
    return logit(probabilities.clip(1e-4, 1 - 1e-4))


def decoded(maps, kind="probability", dtype=np.float32):
    """Corners in cells, and the score, with every node's result rounded to `dtype`."""
    draft = DraftGraph(Shape(*maps.shape))
    outputs = heatmaps.decode(draft, draft.input, kind)
    draft.outputs = {public: node.name for public, node in outputs.items()}
    tensors = {draft.input.name: maps.astype(dtype)}
    for node in draft.ordered()[1:]:
        inputs = [tensors[name].astype(np.float32) for name in node.inputs]
        with np.errstate(over="ignore"):
            tensors[node.name] = reference.compute(node.op, inputs, node.shape).astype(dtype)
        assert np.isfinite(tensors[node.name]).all(), node
    corners, score = (tensors[name].astype(float) for name in draft.outputs.values())
    return corners.reshape(4, 2) * maps.shape[:0:-1], score.item()


each_precision = pytest.mark.parametrize("dtype", [np.float32, np.float16])


@each_precision
@settings(max_examples=40)
@given(st.integers(0, 10**6), st.floats(0.8, 2.5), st.floats(0.35, 0.99), st.booleans())
def test_a_peak_is_found_to_a_tenth_of_a_cell(dtype, seed, sigma, height, logits):
    random = np.random.default_rng(seed)
    size = random.integers(16, 65, 2)
    centres = random.uniform(4, size - 4, (4, 2))
    maps = height * gaussians(centres, sigma, size)
    corners, score = (
        decoded(as_logits(maps), "logit", dtype) if logits else decoded(maps, dtype=dtype)
    )
    np.testing.assert_allclose(corners, centres, atol=0.1)
    weakest = maps.max(axis=(1, 2)).min()
    assert score == pytest.approx(logit(weakest) - logit(0.3), abs=0.03)


@each_precision
@pytest.mark.parametrize(("height", "sigma"), [(0.5, 1.5), (0.85, 1.5), (0.8, 3)])
def test_a_second_peak_has_no_pull_even_if_it_is_larger(dtype, height, sigma):
    maps = np.maximum(0.95 * gaussians(CORNERS), height * gaussians(RIVALS, sigma))
    np.testing.assert_allclose(decoded(maps, dtype=dtype)[0], CORNERS, atol=0.06)


@each_precision
def test_of_equal_peaks_the_first_is_taken_and_not_their_middle(dtype):
    first, second = np.floor(CORNERS / 2) + 2.5, np.floor(CORNERS / 2) + 2.5
    second += [[14, 0], [0, 9], [12, 8], [-9, 14]]
    maps = np.maximum(gaussians(first, 1), gaussians(second, 1))
    np.testing.assert_allclose(decoded(maps, dtype=dtype)[0], first, atol=0.02)


def test_the_higher_peak_wins_by_the_last_bit():
    first, second = np.full((4, 2), 4.5), np.full((4, 2), 18.5)
    higher = np.nextafter(np.float32(0.9), np.float32(1))
    maps = np.maximum(np.float32(0.9) * gaussians(first), higher * gaussians(second))
    np.testing.assert_allclose(decoded(maps)[0], second, atol=0.02)


@each_precision
def test_a_saturated_peak_gives_its_middle(dtype):
    maps = (4 * gaussians(CORNERS, 1.8)).clip(0, 1)
    np.testing.assert_allclose(decoded(maps, dtype=dtype)[0], CORNERS, atol=0.15)


@each_precision
@pytest.mark.parametrize("offset", [-40, 0, 60])
def test_logits_for_a_softmax_over_cells_may_have_any_offset(dtype, offset):
    maps = np.log(gaussians(CORNERS) + 1e-12) + offset
    np.testing.assert_allclose(decoded(maps, "logit", dtype)[0], CORNERS, atol=0.25)


@pytest.mark.parametrize("inset", [0.5, 0.9, 1.4, 2.2])
def test_a_peak_that_the_edge_cuts_is_not_pulled_inwards(inset):
    centres = np.abs(np.array([[0, 0], [0, HEIGHT], [WIDTH, HEIGHT], [WIDTH, 0]]) - inset)
    np.testing.assert_allclose(decoded(gaussians(centres))[0], centres, atol=0.2)


def test_a_slanted_peak():
    x, y = np.arange(WIDTH) + 0.5 - 14.3, np.arange(HEIGHT)[:, None] + 0.5 - 11.9
    maps = np.exp(-((x + y) ** 2) / 30 - (x - y) ** 2 / 6) * np.ones((4, 1, 1))
    np.testing.assert_allclose(decoded(maps)[0], [[14.3, 11.9]] * 4, atol=0.25)


@each_precision
def test_large_maps(dtype):
    centres = CORNERS * 16
    maps = np.maximum(
        gaussians(centres, 6, (512, 384)), 0.9 * gaussians(RIVALS * 16, 6, (512, 384))
    )
    # Float16 has only 2048 steps for a fraction. Core ML takes these last sums in float32.
    np.testing.assert_allclose(decoded(maps, dtype=dtype)[0], centres, atol=0.3)


@each_precision
@pytest.mark.parametrize(
    ("kind", "level"),
    [("probability", 0), ("probability", 1e-7), ("logit", -3000), ("distribution", 1 / 768)],
)
def test_flat_maps_give_finite_corners_and_no_document(dtype, kind, level):
    corners, score = decoded(np.full((4, HEIGHT, WIDTH), level), kind, dtype)
    assert score < 0 and corners == pytest.approx(0.5, abs=1e-3)


def test_a_document_needs_all_four_peaks():
    heights = np.array([0.9, 0.9, 0.9, 1])[:, None, None] * gaussians(np.floor(CORNERS) + 0.5)
    scores = [decoded(heights * [[[1]], [[1]], [[1]], [[last]]])[1] for last in (0.29, 0.31)]
    assert scores[0] < 0 < scores[1]


# In the models below, each 2x2 block of the image holds one cell of the four maps, in its red
# channel. `z` is their logits and `p` their probabilities.
_LOGIT_RANGE = 9.0


def frame(probabilities):
    levels = (as_logits(probabilities) / _LOGIT_RANGE + 1).clip(0, 2) * 127.5
    red = levels.reshape(2, 2, HEIGHT, WIDTH).transpose(2, 0, 3, 1).reshape(2 * HEIGHT, 2 * WIDTH)
    return np.repeat(red.round().astype(np.uint8)[..., None], 3, axis=2)


def model_of(ending, outputs=("y",), **constants):
    weight = np.eye(4).reshape(4, 1, 2, 2) * [[[1]], [[0]], [[0]]] * 2 * _LOGIT_RANGE
    body = f"z = Conv<strides=[2, 2]>(image, weight, bias)\n p = Sigmoid(z)\n {ending}"
    constants |= {"weight": weight, "bias": np.full(4, -_LOGIT_RANGE)}
    return parse(body, shape=(1, 3, 2 * HEIGHT, 2 * WIDTH), outputs=outputs, **constants)


@pytest.fixture
def drawn_probes(monkeypatch):
    """Stands in for training: the probes are frames on which these models show clear peaks."""
    maps = [0.9 * gaussians(np.multiply(page, SIZE)) for page in probing.PAGES]
    images = [frame(one) for one in [*maps, *np.zeros((3, 4, HEIGHT, WIDTH))]]
    monkeypatch.setattr(probing, "probe_images", lambda *_: images)


TWO_PEAKS = frame(np.maximum(0.9 * gaussians(CORNERS), 0.7 * gaussians(RIVALS)))
EMPTY = frame(np.zeros((4, HEIGHT, WIDTH)))
MASK = "low = ReduceMax(z, channel)\n m = Neg(low)\n"
OVER_CELLS = "a = Reshape(z, flat)\n b = {}<axis=2>(a)\n y = Reshape(b, maps)"
CONSTANTS = {
    "channel": [1],
    "flat": [1, 4, -1],
    "maps": [1, 4, HEIGHT, WIDTH],
    "full": 255.0,
    "little": 0.02,
    "most": 0.9999,
    "least": 0.0001,
}


def assert_decodes(model, atol=0.1):
    run = FloatRunner(model.graph)
    found, nothing = (Document.of(run(rgb), model.graph.class_heads) for rgb in (TWO_PEAKS, EMPTY))
    np.testing.assert_allclose(found.corners * SIZE, CORNERS, atol=atol)
    assert found.present and not nothing.present
    assert list(model.graph.outputs) == ["corners", "scores"] and model.summary.kind == "corners"


@pytest.mark.parametrize(
    ("ending", "outputs", "heads"),
    [
        ("", ["z"], "heatmaps:4"),
        ("", ["p"], "heatmaps:4"),
        ("y = Transpose<perm=[0, 2, 3, 1]>(z)", ["y"], "heatmaps:4"),
        ("y = Transpose<perm=[0, 2, 3, 1]>(p)", ["y"], "heatmaps:4"),
        ("y = Clip(p, least, most)", ["y"], "heatmaps:4"),
        ("y = Mul(p, full)", ["y"], "heatmaps:4"),
        ("y = Sub(p, little)", ["y"], "heatmaps:4"),
        ("y = Log(p)", ["y"], "heatmaps:4"),
        (MASK, ["p", "m"], "heatmaps:4,skip:1"),
        (MASK, ["m", "z"], "skip:1,heatmaps:4"),
        (MASK + "y = Concat<axis=1>(m, z)", ["y"], "skip:1,heatmaps:4"),
        (MASK + "a = Concat<axis=1>(z, m)\n y = Sigmoid(a)", ["y"], "heatmaps:4,skip:1"),
        ("a, b, c, d = Split<axis=1, num_outputs=4>(p)", list("abcd"), "heatmaps:4"),
        ("y = GlobalMaxPool(z)", ["y", "p"], "skip:4,heatmaps:4"),
    ],
)
def test_every_form_of_heatmaps_gives_the_same_corners(
    imported, drawn_probes, ending, outputs, heads
):
    model = imported(model_of(ending, outputs, **CONSTANTS))
    assert ",".join(model.summary.heads) == heads
    assert_decodes(model)


@pytest.mark.parametrize("softmax", ["Softmax", "LogSoftmax"])
def test_maps_that_sum_to_one(imported, drawn_probes, softmax):
    model = imported(model_of(OVER_CELLS.format(softmax), **CONSTANTS))
    assert "sum to 1" in model.summary.notes[-1]
    assert_decodes(model, atol=0.2)


@pytest.mark.parametrize("output", ["z", "p"])
def test_the_real_probes_settle_the_scale_too(imported, output):
    assert_decodes(imported(model_of("", [output])))


def test_the_corner_order_applies_to_the_maps(imported):
    graph = imported(model_of("", ["p"]), corner_order=("tl", "tr", "br", "bl")).graph
    corners = FloatRunner(graph)(TWO_PEAKS)["corners"].reshape(4, 2) * SIZE
    np.testing.assert_allclose(corners, CORNERS[[0, 3, 2, 1]], atol=0.1)


def test_a_stated_class_head_replaces_the_presence_of_the_peaks(imported):
    source = model_of("a = ReduceMax(z)\n y = Sigmoid(a)", ["y", "p"])
    results = FloatRunner(imported(source, heads="class:1,heatmaps:4").graph)(TWO_PEAKS)
    assert list(results) == ["corners", "scores"]
    assert expit(results["scores"]) == pytest.approx([0.9], abs=0.03)


def test_a_mask_beside_heatmaps_does_not_compete_with_them(imported, drawn_probes):
    source = model_of(MASK + "a = Concat<axis=1>(z, m)\n y = Mul(a, half)", half=0.5, **CONSTANTS)
    mask = FloatRunner(imported(source, heads="skip:4,mask:1").graph)(EMPTY)["mask"]
    np.testing.assert_allclose(mask, expit(_LOGIT_RANGE / 2), rtol=1e-5)


@pytest.mark.parametrize("ending", ["y = Identity(a)", "y = Softmax<axis=1>(a)"])
def test_a_segmenter_of_four_classes_is_not_taken_for_heatmaps(imported, ending):
    weight = np.array([-4.0, 4, 0, 0])[:, None, None, None] * np.ones((3, 1, 1))
    body = f"a = Conv(image, weight, bias)\n {ending}"
    source = parse(body, shape=(1, 3, 24, 32), weight=weight, bias=[7.0, -7, -5, -5])
    with pytest.raises(ModelError, match="which map is the document's mask"):
        imported(source)


def test_four_small_masks_in_one_place_are_not_taken_for_heatmaps(imported, drawn_probes):
    ending = "a, b, c, d = Split<axis=1, num_outputs=4>(p)\n"
    ending += "".join(f"side{n} = Mul(a, most)\n" for n in range(4))
    with pytest.raises(ModelError, match="which map is the document's mask"):
        imported(model_of(ending, [f"side{n}" for n in range(4)], **CONSTANTS))


def test_stated_heatmaps_must_have_one_size(imported):
    body = "a = Conv(x0, normal_2x8x1x1)\n b = MaxPool<kernel_shape=[2, 2]>(a)"
    with pytest.raises(ModelError, match="differ in size"):
        imported(parse(STEM + body, outputs=["a", "b"]), heads="heatmaps:4")


@pytest.mark.parametrize("name", ["ios", "linux", "openvino"])
def test_every_target_decodes_alike_and_in_float(imported, tmp_path, name):
    """With real artifacts, of which Core ML's is simulated. Android has the library of Linux."""
    graph, target, packaging = imported(model_of("", ["p"])).graph, get_target(name), Packaging()
    saturated = frame(np.maximum(gaussians(CORNERS, 1.2), gaussians(RIVALS, 1.2)).round(1))
    frames = [TWO_PEAKS, saturated, EMPTY]
    calibration = Calibration(graph, [*frames, *probing.probe_images(2 * HEIGHT, 2 * WIDTH)])
    graphs = {key: calibration.quantize(form) for key, form in target.variants(packaging).items()}
    (folder := tmp_path / name).mkdir()
    target.build(graphs, packaging, folder)
    for variant, quantized in graphs.items():
        layers = [n for n, node in enumerate(quantized.nodes) if isinstance(node.op, ops.Conv)]
        assert not any(node.quantization for node in quantized.nodes[layers[-1] :])
        runner = target.load(folder, packaging, variant)
        for rgb in frames:
            expected, found = reference.outputs(graph, rgb), runner(rgb)
            np.testing.assert_allclose(found["corners"], expected["corners"], atol=5e-4)
            np.testing.assert_allclose(found["scores"], expected["scores"], atol=0.03)
