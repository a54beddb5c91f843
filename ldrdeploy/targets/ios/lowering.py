"""The canonical graph as an ML Program, in the pattern that Apple's own quantizer emits.

    dequantize -> conv (int8 weights, one scale a channel) -> [add] -> [relu6] -> quantize

The body computes in float16, as the Neural Engine does. `precision` picks the nodes that need
float32.
"""

from dataclasses import dataclass

import numpy as np

from ldrdeploy.graph import Graph, Node, ops, reference
from ldrdeploy.graph.export import INPUT_NAME
from ldrdeploy.targets.ios import operators, precision
from ldrdeploy.targets.ios.coreml import builder as mb
from ldrdeploy.targets.ios.coreml import builder_lock, coremltools, types
from ldrdeploy.targets.ios.operators import Float, Value

INTEGER_LAYERS = "ldrdeploy.integer_layers"
"""The metadata key that records how many INT8 convolutions the model must have."""


def lower(graph: Graph, ios: int) -> "coremltools.models.MLModel":
    """A model for `ios` and later that takes an RGB image, and returns float32 arrays."""
    assert isinstance(graph.input.op, ops.Input)
    target = coremltools.target[f"iOS{ios}"]
    writer, shape = _Writer(graph), (1, *graph.input.shape)
    bias = [-mean * writer.pixel_scale for mean in graph.input.op.mean]
    with builder_lock:
        mb.name_count.clear()  # Names would otherwise depend on what was built before.
        program = mb.program([mb.TensorSpec(shape)], opset_version=target)(
            lambda image: writer.write(image)
        )
        model = coremltools.convert(
            program,
            inputs=[coremltools.ImageType(INPUT_NAME, shape, scale=writer.pixel_scale, bias=bias)],
            minimum_deployment_target=target,
            # The program is already fused and typed, so the converter has nothing to add.
            compute_precision=coremltools.precision.FLOAT32,
            pass_pipeline=coremltools.PassPipeline.EMPTY,
            skip_model_load=True,
        )
    integer = [node for node in graph.nodes if isinstance(node.op, ops.Conv) and node.op.integer]
    model.user_defined_metadata[INTEGER_LAYERS] = str(len(integer))
    return model


@dataclass(frozen=True)
class _Stored:
    value: Value
    form: dict[str, Value] | None = None
    """The scale and zero point, if `value` holds integers."""


class _Writer:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.stored: dict[str, _Stored] = {}
        # Weights that expect pixels of 0 to 255 are too small for float16's normal range. Where
        # only convolutions read the image, it is divided by 256 and their weights are multiplied by
        # 256.
        image = graph.input.name
        foldable = all(
            isinstance(reader.op, ops.Conv) and image not in reader.inputs[1:]
            for reader in graph.readers(image)
        )
        self.pixel_scale = 1 / 256 if foldable else 1.0
        self.large = precision.large_tensors(graph)
        self.in_float32 = precision.float32_nodes(graph, self.large, self.pixel_scale)

    def write(self, image: Value) -> list[Value]:
        self._store(self.graph.input, image)
        for node in self.graph.nodes[1:]:
            self._store(node, self._compute(node))
        return [
            mb.reshape(
                x=self._read(name, np.float32),
                shape=[1, *reference.public_shape(self.graph, public)],
                name=public,
            )
            for public, name in self.graph.outputs.items()
        ]

    def _compute(self, node: Node) -> Value:
        if isinstance(node.op, ops.Constant):
            stored = reference.evaluate(self.graph, node, [])
            return reference.dequantize(stored, node.quantization)[None]
        dtype: Float = np.float32 if node.name in self.in_float32 else np.float16
        inputs = [self._read(name, dtype) for name in node.inputs]
        if isinstance(node.op, ops.Conv):
            weight = self._weight(node.op, self.graph[node.inputs[0]], dtype)
            return operators.convolve(node.op, inputs, weight, dtype)
        return operators.compute(node.op, inputs, node.shape, dtype)

    def _weight(self, conv: ops.Conv, source: Node, dtype: Float) -> Value:
        if conv.integer is None:
            return (conv.weight / self._gain(source)).astype(dtype)
        input_scale = source.quantization.scale[0] if source.quantization else 1
        return mb.constexpr_affine_dequantize(
            quantized_data=conv.integer.weight,
            zero_point=np.int8(0),
            scale=(conv.integer.step / (input_scale * self._gain(source))).astype(dtype),
            axis=0,
        )

    def _gain(self, node: Node) -> float:
        """The ratio of a tensor's values in the Core ML program to its values in the graph."""
        return self.pixel_scale if node is self.graph.input else 1.0

    def _store(self, node: Node, real: Value) -> None:
        form = node.quantization
        # Only the image has a zero point per channel, and float16 holds its values exactly.
        if form is None or np.ptp(form.zero_point) or isinstance(node.op, ops.Constant):
            self.stored[node.name] = _Stored(real)
            return
        zero_point = np.int8(0) if form.zero_point[0] == 128 else form.zero_point[0]
        dtype: Float = np.float32 if node.name in self.large else np.float16
        terms = {"scale": dtype(form.scale[0] * self._gain(node)), "zero_point": zero_point}
        integers = mb.quantize(
            input=_cast(real, dtype), output_dtype=zero_point.dtype.name, **terms
        )
        self.stored[node.name] = _Stored(integers, terms)

    def _read(self, name: str, dtype: Float) -> Value:
        stored = self.stored[name]
        real = mb.dequantize(input=stored.value, **stored.form) if stored.form else stored.value
        return _cast(real, dtype)


def _cast(value: Value, dtype: Float) -> Value:
    if isinstance(value, np.ndarray):
        return value.astype(dtype)
    wanted = types.numpy_type_to_builtin_type(dtype)
    return value if value.dtype == wanted else mb.cast(x=value, dtype=wanted.__name__)
