"""Every instruction set against the numpy reference. Set KERNEL_SEEDS to try more cases."""

import os

import numpy as np
import pytest

from ldrdeploy.devices import qemu
from ldrdeploy.graph import ops, reference
from tests.codegen import cases, harness
from tests.codegen.sketch import Sketch

SEEDS = range(*map(int, os.environ.get("KERNEL_SEEDS", "1").split(":")))
NAMES = list(harness.INSTRUCTION_SETS)


def compare(sketch, name, folder, threads):
    graph, frame = sketch.graph(), sketch.frame()
    expected = sketch.expected(graph, frame)
    for scores in harness.run(graph, name, folder, frame, threads):
        for case, values in sketch.by_case(scores).items():
            if sketch.cases[case].quantization:
                np.testing.assert_array_equal(values, expected[case], case)
            else:
                np.testing.assert_allclose(values, expected[case], 1e-5, 1e-4, err_msg=case)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", NAMES)
def test_integer_convolutions_give_the_same_bytes(name, seed, tmp_path):
    sketch = Sketch([seed, NAMES.index(name)])
    for case in cases.INTEGER:
        sketch.check(case.__name__, case(sketch))
    compare(sketch, name, tmp_path, threads=(1, 3))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", ["sse4", "avx2", "avx512vnni", "neon", "armv7"])
@pytest.mark.parametrize("family", ["FLOAT", "PRODUCTS"])
def test_other_operators_give_the_same_values(family, name, seed, tmp_path):
    sketch = Sketch([seed, NAMES.index(name), 1])
    for case in getattr(cases, family):
        sketch.check(case.__name__, case(sketch))
    compare(sketch, name, tmp_path, threads=(1, 2, 3))


@pytest.mark.skipif(not qemu.emulator("aarch64"), reason="qemu-user is not installed")
def test_a_cortex_a55_runs_kernels_of_its_own(tmp_path):
    """They load half as much at a time, so they take more instructions."""
    sketch = Sketch(0)
    sketch.check("deep", sketch.conv(sketch.tensor(256, 4, 16), 64))
    graph = sketch.graph()
    library = harness.build(graph, "dotprod", tmp_path)
    shapes = {key: reference.public_shape(graph, key) for key in graph.outputs}
    big, little = (
        qemu.count_instructions(library, sketch.frame(), shapes, cpu=harness.CPUS[name])
        for name in ("dotprod", "dotprod_in_order")
    )
    assert big.instruction_set == little.instruction_set == "dotprod"
    assert little.total > big.total + 5000


@pytest.fixture(scope="module")
def maths():
    sketch = Sketch(0)
    line = np.concatenate([np.linspace(-12, 12, 193), [-80, 80, 1e-6, -1e-6]]).astype(np.float32)
    source = sketch.add(ops.Constant(line), [], (len(line), 1, 1))
    positive = sketch.add(ops.Unary("exp"), [source])
    for kind in ops.UnaryKind.__args__:
        operand = positive if kind in ("sqrt", "log") else source
        sketch.check(kind, sketch.add(ops.Unary(kind), [operand]))
    sketch.check("div", sketch.add(ops.Binary("div"), [source, positive]))
    conv = sketch.conv(sketch.tensor(22, 5, 7), 9, (3, 3), integer=False, quantized=False)
    sketch.check("mean", sketch.add(ops.Reduce("mean", (1, 2)), [conv], (9, 1, 1)))
    tokens = sketch.tensor(2, 3, 19)
    scores = sketch.add(ops.MatMul(3, (True, False)), [tokens, tokens], (2, 19, 19))
    weights = sketch.add(ops.Softmax(1), [scores])
    sketch.check("attention", sketch.add(ops.MatMul(19), [tokens, weights]))
    return sketch, sketch.graph(), sketch.frame()


def test_maths_is_accurate(maths, tmp_path):
    sketch, graph, frame = maths
    name = {"x86_64": "sse4", "aarch64": "neon"}[harness.HOST_MACHINE]
    (scores,) = harness.run(graph, name, tmp_path, frame)
    expected = sketch.expected(graph, frame)
    for case, values in sketch.by_case(scores).items():
        np.testing.assert_allclose(values, expected[case], 2e-6, 2e-6, err_msg=case)


@pytest.mark.parametrize("name", ["avx512vnni", "dotprod", "armv7"])
def test_floats_are_equal_to_the_last_bit(maths, name, tmp_path):
    _, graph, frame = maths
    ours, baseline = (harness.run(graph, isa, tmp_path, frame) for isa in (name, "sse4"))
    np.testing.assert_array_equal(ours, baseline)
