"""The float operators are compared with ONNX Runtime in tests/importer."""

import numpy as np
import onnx
from hypothesis import given, settings
from hypothesis import strategies as st

from ldrdeploy.graph import reference
from ldrdeploy.graph.export import open_session, to_onnx
from tests.graph.examples import RGB, quantized_block

blocks = st.builds(
    quantized_block, st.integers(0, 999), per_channel=st.booleans(), shift=st.integers(0, 2)
)


@settings(max_examples=25)
@given(blocks)
def test_integer_convolutions_are_the_real_ones_rounded(graph):
    stored = reference.run(graph, RGB)
    for node in graph.nodes[1:3]:
        inputs = [reference.dequantize(stored[n], graph[n].quantization) for n in node.inputs]
        real = reference.compute(node.op, inputs, node.shape)
        errors = stored[node.name].astype(int) - reference.quantize(real, node.quantization)
        assert stored[node.name].std() > 10
        assert np.abs(errors).max() <= 1
        assert np.mean(errors != 0) < 0.03


@settings(max_examples=10)
@given(blocks)
def test_the_exported_model_runs_batches_under_default_settings(graph):
    model = to_onnx(graph)
    onnx.checker.check_model(model, full_check=True)
    batch = np.stack([RGB, RGB[::-1]])
    (corners,) = open_session(model).run(None, {"image": batch})
    expected = [reference.outputs(graph, rgb)["corners"] for rgb in batch]
    np.testing.assert_allclose(corners, expected, atol=0.01)
