import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ldrdeploy.core.packaging import Packaging
from ldrdeploy.data.resize import resize
from ldrdeploy.quantize import Calibration
from ldrdeploy.targets import openvino as target
from ldrdeploy.targets.openvino.runtime import openvino
from tests.backends import graphs
from tests.importer import building

PACKAGING = Packaging()
CONSTRAINTS = target.variants(PACKAGING)["int8"]
MEANS = [(0, 0, 0), (128, 128, 128), (124, 116, 104)]

on_x86 = pytest.mark.skipif(os.uname().machine != "x86_64", reason="checks x86 kernels")


def built(graph, folder, packaging=PACKAGING):
    folder.mkdir(exist_ok=True)
    target.build({"int8": graph}, packaging, folder)
    return target.load(folder, packaging, "int8")


def kernels(runner):
    """(type, implementation, output precision) of what the plugin runs."""
    notes = [layer.get_rt_info() for layer in runner.model.get_runtime_model().get_ordered_ops()]
    keys = ("layerType", "primitiveType", "outputPrecisions")
    return [tuple(note[key].astype(str) for key in keys) for note in notes]


@pytest.fixture(scope="module")
def localizer():
    return graphs.calibrated(graphs.localizer(), target, PACKAGING)["int8"]


@pytest.fixture(scope="module")
def segmenter():
    return graphs.calibrated(graphs.segmenter(), target, PACKAGING)["int8"]


@pytest.mark.parametrize("operator", graphs.OPERATORS)
def test_every_operator_in_float_and_int8(operator, tmp_path):
    graph = graphs.around(operator, mean=MEANS[2])
    largest, _ = graphs.relative_error(built(graph, tmp_path / "float"), graph)
    assert largest < 1e-5

    graph = graphs.quantized(graph, CONSTRAINTS)
    _, mean = graphs.relative_error(built(graph, tmp_path / "int8"), graph)
    assert mean < 1e-3


@pytest.mark.parametrize(
    "between",
    [
        "z = Neg(x)",
        "z = Sub(normal_8x1x1, x)",
        "z = LeakyRelu(x)",
        "z = Elu(x)",
        "e = Exp(x)\n z = Div(normal_8x1x1, e)",
        "z = HardSigmoid(x)",
        "r = Relu(x)\n z = Mul(r, normal_8x1x1)",
        "m = Mul(x, normal_8x1x1)\n z = Add(m, x)",
        "t = Tanh(x)\n z = Mul(t, normal_8x1x1)",
    ],
)
@pytest.mark.parametrize("end", ["y = Identity(c)", "y = Add(c, z)", "y = Mul(c, z)"])
def test_constant_factors_beside_float_convolutions_keep_full_precision(between, end, tmp_path):
    """The plugin would merge such a pair, and drop its mark, unless import already has."""
    first, second = "x = Conv(image, normal_8x3x1x1)", "c = Conv(z, normal_8x8x1x1)"
    graph = building.simplified(building.parse("\n".join([first, between, second, end])))
    assert graphs.relative_error(built(graph, tmp_path), graph)[0] < 1e-5


@settings(max_examples=30)
@given(st.sampled_from(list(graphs.OPERATORS)), st.sampled_from(MEANS), st.data())
def test_any_mix_of_precisions(tmp_path_factory, operator, mean, data):
    graph = graphs.around(operator, data.draw(st.integers(0, 99)), mean)
    in_float = data.draw(st.sets(st.sampled_from([node.name for node in graph.nodes])))
    graph = graphs.quantized(graph, CONSTRAINTS, in_float)
    assert graphs.relative_error(built(graph, tmp_path_factory.mktemp("ir")), graph)[1] < 1e-3


@settings(max_examples=30)
@given(
    kernel=st.tuples(st.integers(1, 4), st.integers(1, 4)),
    strides=st.tuples(st.integers(1, 3), st.integers(1, 3)),
    pads=st.tuples(*[st.integers(0, 1)] * 4),
    dilation=st.integers(1, 2),
    shape=st.sampled_from([(7, 1, 1), (8, 8, 1), (5, 3, 1), (20, 17, 1), (6, 9, 3), (24, 24, 24)]),
    width=st.integers(8, 19),
)
def test_integer_convolutions(tmp_path_factory, kernel, strides, pads, dilation, shape, width):
    inputs, outputs, groups = shape
    sketch = graphs.Sketch(size=(width, 9))
    options = {"strides": strides, "pads": pads, "dilations": (dilation,) * 2, "groups": groups}
    conv = sketch.conv(sketch.conv(sketch.image, inputs), outputs, kernel, **options)
    graph = graphs.quantized(sketch.graph(sketch.conv(conv, 4)), CONSTRAINTS)
    assert graphs.relative_error(built(graph, tmp_path_factory.mktemp("ir")), graph)[1] < 1e-3


def test_stock_openvino_reads_the_public_interface(localizer, tmp_path):
    expected = built(localizer, tmp_path)(frame := graphs.frames(localizer)[0])
    model = openvino.Core().compile_model(tmp_path / "model.xml", "CPU")
    assert [port.any_name for port in model.outputs] == ["corners", "scores"]
    results = model({"image": frame[None]})
    np.testing.assert_allclose(results[0], expected["corners"][None], atol=1e-6)
    np.testing.assert_allclose(results["scores"], expected["scores"][None], atol=1e-6)


@on_x86
def test_a_localizer_runs_as_fused_integer_kernels(localizer, tmp_path):
    runner = built(localizer, tmp_path)
    integer = [kind for kind, kernel, _ in kernels(runner) if kernel.endswith("I8")]
    assert integer.count("Convolution") == 9
    assert not {"Eltwise", "Subgraph", "FakeQuantize"} & {kind for kind, *_ in kernels(runner)}
    assert graphs.relative_error(runner, localizer)[0] < 1e-3


@pytest.mark.parametrize("raised", [(), ("n1",), ("n3",), ("n5",), ("n6", "n7"), ("n9",)])
def test_no_layer_falls_to_bf16_by_default(raised, tmp_path):
    graph = graphs.localizer()
    calibration = Calibration(graph, list(graphs.frames(graph, 8)))
    graph = calibration.quantize(CONSTRAINTS, raised)
    runner = built(graph, tmp_path)
    assert not {"bf16", "f16"} & {precision for *_, precision in kernels(runner)}
    assert graphs.relative_error(runner, graph)[0] < 1e-3


def test_a_mask_model(segmenter, tmp_path):
    runner = built(segmenter, tmp_path)
    assert target.inspect(tmp_path, PACKAGING) == []
    assert runner(graphs.frames(segmenter)[0])["mask"].shape == (24, 32)
    assert graphs.relative_error(runner, segmenter)[1] < 1e-4


WITHOUT_VNNI = """
import sys, numpy
from ldrdeploy.targets.openvino.runtime import openvino
frames = numpy.load(sys.argv[1])
for folder in sys.argv[2:]:
    model = openvino.Core().compile_model(f"{folder}/model.xml", "CPU")
    numpy.save(f"{folder}/results", [model(frame[None])[0][0] for frame in frames])
"""


@on_x86
@pytest.mark.parametrize("instructions", ["AVX2", "AVX512_CORE"])
def test_cpus_without_vnni_give_the_same_results(localizer, segmenter, instructions, tmp_path):
    full_range = replace(CONSTRAINTS, saturating_pairs=False)
    cases = {
        "localizer": localizer,
        "segmenter": segmenter,
        "zero points": graphs.quantized(graphs.localizer(), CONSTRAINTS),
        "control": graphs.quantized(graphs.localizer(), full_range),
    }
    for name, graph in cases.items():
        built(graph, tmp_path / name)
    frames = np.concatenate([graphs.frames(localizer), graphs.frames(localizer, 2) | 0xF0])
    np.save(tmp_path / "frames", frames)
    command = [sys.executable, "-c", WITHOUT_VNNI, "frames.npy", *cases]
    limit = {"ONEDNN_MAX_CPU_ISA": instructions, "OV_CPU_MAX_ISA": instructions}
    subprocess.run(command, cwd=tmp_path, env=os.environ | limit, check=True)

    def error(name):
        expected = [next(iter(graphs.expected_outputs(cases[name], f).values())) for f in frames]
        return np.abs(np.load(tmp_path / name / "results.npy") - expected).mean()

    assert max(error("localizer"), error("segmenter"), error("zero points")) < 1e-3
    assert error("control") > 1e-2


def test_builds_are_byte_identical(localizer, tmp_path):
    built(localizer, tmp_path / "first")
    built(graphs.segmenter(), tmp_path / "between")
    built(localizer, tmp_path / "second")
    assert graphs.files(tmp_path / "first") == graphs.files(tmp_path / "second")


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ('name="precise"', 'name="other"', "compute floats in bf16"),
        ('integer_layers value="9"', 'integer_layers value="12"', "9 INT8 convolutions in place"),
        ("</net>", "", "cannot be read"),
    ],
)
def test_inspection_finds_faults(localizer, tmp_path, old, new, fault):
    built(localizer, tmp_path)
    assert target.inspect(tmp_path, PACKAGING) == []
    xml = tmp_path / "model.xml"
    xml.write_text(xml.read_text().replace(old, new, 1))
    assert fault in "".join(target.inspect(tmp_path, PACKAGING))


def test_inspection_finds_cut_off_and_saturating_weights(tmp_path):
    full_range = replace(CONSTRAINTS, saturating_pairs=False)
    built(graphs.quantized(graphs.localizer(), full_range), tmp_path)
    assert "saturate on CPUs without VNNI" in target.inspect(tmp_path, PACKAGING)[0]
    os.truncate(tmp_path / "model.bin", 100)
    assert "cannot be read" in target.inspect(tmp_path, PACKAGING)[0]


@pytest.mark.skipif(not shutil.which("cmake"), reason="needs cmake and a C++ compiler")
def test_the_example_matches_python_in_every_rotation(localizer, tmp_path):
    runner = built(localizer, tmp_path / "openvino", Packaging(name="Cards", refine=False))
    config = Path(openvino.__file__).parent / "cmake"
    configure = ["cmake", "-S", "openvino/example", "-B", "build", f"-DOpenVINO_DIR={config}"]
    strict = "-DCMAKE_CXX_FLAGS=-Wall -Wextra -Werror"
    subprocess.run([*configure, strict], cwd=tmp_path, check=True)
    subprocess.run(["cmake", "--build", "build"], cwd=tmp_path, check=True)

    frame = np.random.default_rng(0).integers(0, 256, (45, 71, 3), np.uint8)
    frame.tofile(tmp_path / "frame.rgb")

    def locate(*arguments):
        command = ["build/locate", "openvino/model.xml", "frame.rgb", *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    for turns in range(4):
        printed = locate(71, 45, 90 * turns).stdout.split()
        expected = runner(resize(np.rot90(frame, -turns), (32, 24)))
        x, y = expected["corners"].reshape(4, 2).T
        corners = [(x, y), (y, 1 - x), (1 - x, 1 - y), (1 - y, x)][turns]
        assert printed[0] == ["none", "document"][expected["scores"].argmax()]
        actual = np.array(printed[1:], float).reshape(4, 2)
        np.testing.assert_allclose(actual, np.transpose(corners) * (71, 45), atol=1e-3)
    assert "rotation must be" in locate(71, 45, 45).stderr
    assert locate(72, 45).returncode == 2
