import gc
import sys
from collections import Counter
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ldrdeploy.core.errors import InputError
from ldrdeploy.core.packaging import Packaging
from ldrdeploy.targets import ios
from ldrdeploy.targets.ios import lowering, mlpackage, profiles
from ldrdeploy.targets.ios.coreml import coremltools
from ldrdeploy.targets.ios.runner import SimulatedRunner
from ldrdeploy.targets.ios.runtime import Runner as CoreMlRunner
from tests.backends import graphs
from tests.importer import building

PACKAGING = Packaging()
VARIANTS = ios.variants(PACKAGING)
MEAN_ERROR = {"int8": 3e-3, "int8-weights": 3e-4, "fp16": 3e-4}
"""float16 tips some INT8 roundings the other way."""


def saved(graph, variant, package):
    mlpackage.save(lowering.lower(graph, profiles.VARIANTS[variant].needs_ios), package)
    return package


def operations(package):
    program = mlpackage.read_program(package)
    return [op.op_type for op in program.operations if not op.op_type.startswith("const")]


@pytest.fixture(scope="module", autouse=True)
def quick_collections():
    """coremltools collects garbage after each conversion, which would take most of the time."""
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture(scope="module")
def localizer():
    return graphs.calibrated(graphs.localizer(), ios, PACKAGING)


@pytest.fixture(scope="module")
def release(localizer, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ios")
    ios.build(localizer, PACKAGING, folder)
    return folder


@pytest.mark.parametrize("operator", graphs.OPERATORS)
def test_every_operator_in_the_oldest_and_newest_dialect(operator, tmp_path):
    for variant in ("fp16", "int8"):
        graph = graphs.quantized(graphs.around(operator, mean=(124, 116, 104)), VARIANTS[variant])
        runner = SimulatedRunner(saved(graph, variant, tmp_path / f"{variant}.mlpackage"))
        assert graphs.relative_error(runner, graph)[1] < MEAN_ERROR[variant]


@settings(max_examples=20)
@given(st.sampled_from(list(graphs.OPERATORS)), st.sampled_from([0, 100, 128]), st.data())
def test_any_mix_of_precisions(tmp_path_factory, operator, mean, data):
    graph = graphs.around(operator, data.draw(st.integers(0, 99)), (mean,) * 3)
    in_float = data.draw(st.sets(st.sampled_from([node.name for node in graph.nodes])))
    graph = graphs.quantized(graph, VARIANTS["int8"], in_float)
    package = saved(graph, "int8", tmp_path_factory.mktemp("mix") / "model.mlpackage")
    assert graphs.relative_error(SimulatedRunner(package), graph)[1] < MEAN_ERROR["int8"]


def test_an_image_that_no_convolution_reads_keeps_its_scale(tmp_path):
    sketch = graphs.Sketch(mean=(10, 20, 30))
    graph = sketch.graph(graphs.OPERATORS["constant map"](sketch, sketch.image))
    runner = SimulatedRunner(saved(graph, "fp16", tmp_path / "model.mlpackage"))
    assert graphs.relative_error(runner, graph)[0] < 1e-3


@pytest.mark.parametrize("variant", VARIANTS)
def test_each_variant_follows_its_graph(localizer, release, variant):
    runner = ios.load(release, PACKAGING, variant)
    assert runner.provenance == ("host" if sys.platform == "darwin" else "simulated")
    results = runner(graphs.frames(localizer[variant])[0])
    assert {name: array.shape for name, array in results.items()} == {
        "corners": (8,),
        "scores": (2,),
    }
    assert graphs.relative_error(runner, localizer[variant])[1] < MEAN_ERROR[variant]


def test_int8_keeps_to_apples_pattern_with_a_float32_head(release):
    package = ios.package_path(release, PACKAGING, "int8")
    kinds = operations(package)
    assert kinds[:7] == ["mul", "cast", "quantize", "dequantize", "conv", "relu6", "quantize"]
    assert Counter(kinds)["quantize"] == 9
    convs = mlpackage.read_program(package).find_ops(op_type="conv")
    assert [conv.outputs[0].dtype.__name__ for conv in convs] == ["fp16"] * 9 + ["fp32"] * 2
    scales = np.concatenate([conv.weight.op.scale.val for conv in convs[:9]])
    assert scales.min() >= np.finfo(np.float16).smallest_normal
    assert "quantize" not in operations(ios.package_path(release, PACKAGING, "int8-weights"))


def test_the_simulation_reads_the_saved_weights_and_rounds_to_float16(tmp_path):
    sketch = graphs.Sketch(size=(64, 64))
    graph = sketch.graph(sketch.conv(sketch.image, 16, low=0, high=6))
    package = saved(graph, "fp16", tmp_path / "model.mlpackage")
    before = SimulatedRunner(package)(frame := graphs.frames(graph)[0])["corners"]
    np.testing.assert_array_equal(before, before.astype(np.float16))

    (weights,) = package.rglob("weight.bin")
    weights.write_bytes(weights.read_bytes()[:-8] + bytes(8))
    assert not np.array_equal(SimulatedRunner(package)(frame)["corners"], before)


CENTRED = "m = ReduceMean(x, axes)\n c = Sub(x, m)\n"
NORMALISATIONS = {
    "instance": "n = InstanceNormalization(x, positive_8, normal_8)",
    "layer": "n = LayerNormalization<axis=1>(x, positive_8x32x32)",
    "difference of means": CENTRED
    + """q = Mul(x, x)\n e = ReduceMean(q, axes)\n s = Mul(m, m)\n v = Sub(e, s)
         d = Sqrt(v)\n n = Div(c, d)""",
    "length": "d = ReduceL2(x, axes)\n n = Div(x, d)",
}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    ("kind", "gain"), [*product(NORMALISATIONS, [300.0]), ("instance", 4e4), ("length", 1e-4)]
)
def test_values_of_any_size_before_a_normalisation(kind, gain, tmp_path):
    body = f"x = Conv(image, weight)\n {NORMALISATIONS[kind]}\n y = Conv(n, normal_1x8x1x1)"
    weight = np.random.default_rng(0).uniform(0.5, 1.5, (8, 3, 1, 1)) * gain
    model = building.parse(body, shape=(1, 3, 32, 32), weight=weight, axes=[2, 3])
    graph = building.simplified(model)
    graph = replace(graph, outputs={"mask": graph.outputs["0"]})
    ios.build(variants := graphs.calibrated(graph, ios, PACKAGING), PACKAGING, tmp_path)
    assert ios.inspect(tmp_path, PACKAGING) == []
    for variant, quantized in variants.items():
        runner = ios.load(tmp_path, PACKAGING, variant)
        assert graphs.relative_error(runner, quantized)[1] < MEAN_ERROR[variant]


def test_only_the_statistics_of_a_normalisation_leave_float16(tmp_path):
    program = mlpackage.read_program(
        saved(graphs.around("attention"), "fp16", tmp_path / "m.mlpackage")
    )
    wide = [
        op.op_type
        for op in program.operations
        if op.op_type not in ("const", "cast") and op.outputs[0].dtype.__name__ == "fp32"
    ]
    assert "mul reduce_mean add sqrt real_div" in " ".join(wide)
    assert not {"matmul", "softmax", "sub"} & set(wide)


def test_a_mask_model(tmp_path):
    variants = graphs.calibrated(graphs.segmenter(), ios, PACKAGING)
    ios.build(variants, PACKAGING, tmp_path)
    assert ios.inspect(tmp_path, PACKAGING) == []
    for variant, graph in variants.items():
        runner = ios.load(tmp_path, PACKAGING, variant)
        assert runner(graphs.frames(graph)[0])["mask"].shape == (24, 32)
        assert graphs.relative_error(runner, graph)[1] < 2 * MEAN_ERROR[variant]


def test_the_tensor_twin_differs_only_in_its_input(release, tmp_path):
    package = ios.package_path(release, PACKAGING, "int8")
    twin = mlpackage.write_tensor_twin(package, tmp_path / "twin.mlpackage")
    original, copy = map(mlpackage.read_specification, (package, twin))
    image = original.description.input[0].type.imageType
    assert (image.width, image.height, image.colorSpace) == (32, 24, image.RGB)
    assert copy.description.input[0].type.multiArrayType.shape == [1, 3, 24, 32]
    assert copy.mlProgram == original.mlProgram
    weights = "Data/com.apple.CoreML/weights/weight.bin"
    assert graphs.files(twin)[weights] == graphs.files(package)[weights]


def test_builds_are_byte_identical_and_quiet(localizer, release, tmp_path, capfd):
    ios.load(release, PACKAGING, "fp16")
    ios.build(localizer, PACKAGING, tmp_path)
    assert graphs.files(tmp_path) == graphs.files(release)
    assert capfd.readouterr() == ("", "")


def test_coremltools_opens_the_package_and_its_files_have_ordinary_modes(release, tmp_path):
    package = ios.package_path(release, PACKAGING, "int8")
    model = coremltools.models.MLModel(str(package), skip_model_load=True)
    assert (model.version, Path(model.weights_dir).name) == (PACKAGING.version, "weights")
    (tmp_path / "folder").mkdir()
    (tmp_path / "file").touch()
    modes = {path.stat().st_mode for path in package.rglob("*")}
    assert modes == {path.stat().st_mode for path in tmp_path.iterdir()}


@pytest.mark.parametrize(
    ("min_ios", "expected"),
    [
        (15, ["int8", "int8-weights", "fp16"]),
        (16, ["int8", "int8-weights", "fp16"]),
        (17, ["int8", "int8-weights"]),
        (26, ["int8", "int8-weights"]),
    ],
)
def test_min_ios_decides_what_ships(min_ios, expected):
    assert list(ios.variants(Packaging(min_ios=min_ios))) == expected


@pytest.mark.parametrize("min_ios", [14, 20])
def test_an_impossible_min_ios_is_refused(min_ios):
    with pytest.raises(InputError, match="--min-ios"):
        ios.variants(Packaging(min_ios=min_ios))


@pytest.mark.parametrize(
    ("identifier", "version", "expected"),
    [
        ("iPhone12,1", 16, "fp16"),
        ("iPhone12,1", 26, "int8-weights"),
        ("iPhone14,8", 17, "int8-weights"),
        ("iPhone15,2", 16, "fp16"),
        ("iPhone15,2", 17, "int8"),
        ("iPhone16,1", 17, "int8"),
        ("iPhone40,1", 40, "int8"),
        ("iPhone10,3", 16, "fp16"),
        ("iPad14,11", 18, "int8-weights"),
        ("iPad15,6", 18, "int8-weights"),
        ("iPad15,7", 18, "int8"),
        ("iPad16,3", 18, "int8"),
        ("Mac15,14", 18, "int8-weights"),
        ("Mac16,10", 18, "int8"),
        ("MacBookPro18,1", 18, "int8-weights"),
        ("arm64", 18, "int8-weights"),
    ],
)
def test_devices_get_their_variant(identifier, version, expected):
    assert profiles.choose(identifier, version, PACKAGING.min_ios) == expected


def test_no_profile_asks_for_a_variant_before_its_ios():
    for profile in profiles.device_profiles():
        for variant, since in profile.variants.items():
            assert since >= profiles.VARIANTS[variant].needs_ios


def test_numbers_beyond_float16_are_named():
    graph = graphs.localizer()
    assert ios.unsupported(graph) == []
    huge = replace(graph["n2"], op=replace(graph["n2"].op, bias=np.full(8, 1e5, np.float32)))
    (fault,) = ios.unsupported(graph.replacing([huge]))
    assert "n2" in fault and "float16" in fault


def test_inspection_finds_swapped_cut_off_and_missing_models(localizer, tmp_path):
    ios.build(localizer, PACKAGING, tmp_path)
    assert ios.inspect(tmp_path, PACKAGING) == []
    int8, weights_only, fp16 = (ios.package_path(tmp_path, PACKAGING, name) for name in VARIANTS)
    int8.rename(spare := tmp_path / "spare")
    weights_only.rename(int8)
    spare.rename(weights_only)
    next(fp16.rglob("weight.bin")).write_bytes(b"")
    (tmp_path / "Package.swift").unlink()
    faults = "\n".join(ios.inspect(tmp_path, PACKAGING))
    assert "Package.swift is missing" in faults
    assert "LDRNet.mlpackage has INT8 convolutions that read float activations" in faults
    assert "LDRNet-int8-weights.mlpackage needs a later iOS than 16" in faults
    assert "LDRNet-fp16.mlpackage cannot be read" in faults


@pytest.mark.skipif(sys.platform != "darwin", reason="Core ML runs only on macOS")
@pytest.mark.parametrize("compute_units", ["CPU_ONLY", "CPU_AND_NE"])
def test_core_ml_agrees_with_the_simulation(compute_units, tmp_path):
    disagreements = {}
    for number, (operator, variant) in enumerate(product(graphs.OPERATORS, VARIANTS)):
        graph = graphs.quantized(graphs.around(operator, mean=(128, 128, 128)), VARIANTS[variant])
        package = saved(graph, variant, tmp_path / f"{number}.mlpackage")
        frame = graphs.frames(graph)[0]
        real = CoreMlRunner(package, compute_units=compute_units)(frame)["corners"]
        simulated = SimulatedRunner(package)(frame)["corners"]
        error = np.abs(real - simulated).mean() / np.ptp(simulated)
        if not error < 3 * MEAN_ERROR[variant]:
            disagreements[operator, variant] = error
    assert disagreements == {}
