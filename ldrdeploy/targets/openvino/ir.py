"""Writes and checks OpenVINO IR files.

Some layer attributes that control the CPU plugin cannot be set through the Python API, so they are
added to the saved XML.
"""

from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray

from ldrdeploy.quantize.rounding.gptq import MAX_PAIR
from ldrdeploy.targets.openvino.runtime import openvino

_FULL_PRECISION = (
    {"name": "DisablePrecisionConversion", "value": "dynamic:bf16,f16"},
    {"name": "precise"},
)
"""By default OpenVINO computes floats in bf16 or f16 where the CPU can, which moves corners.

These attributes prevent that. Current OpenVINO releases obey the first and earlier ones the second,
and each ignores the attribute that it does not know.
"""

_DIRECT_KERNELS = {"name": "primitives_priority", "value": "cpu:jit_avx512_1x1,cpu:jit_avx512"}
"""Selects the direct AVX-512 kernels.

On layers with few channels they are faster than the default kernels, which are built for large
matrices. CPUs without AVX-512 ignore the attribute.
"""
_THIN_CHANNELS = 96

INTEGER_LAYERS = ["ldrdeploy", "integer_layers"]
"""The key in a model's runtime information that records how many INT8 convolutions it must have."""


def save(model: openvino.Model, xml: Path) -> None:
    """Write `xml`, and the weights beside it."""
    openvino.save_model(model, xml, compress_to_fp16=False)
    thin = {
        name
        for name, weight in _integer_weights(model)
        if weight.ndim == 4 and min(weight.shape[:2]) <= _THIN_CHANNELS
    }
    document = ElementTree.parse(xml)
    for layer in _computing_layers(document.getroot()):
        notes = ElementTree.SubElement(layer, "rt_info")
        for mark in (*_FULL_PRECISION, *[_DIRECT_KERNELS] * (layer.get("name") in thin)):
            ElementTree.SubElement(notes, "attribute", mark, version="0")
    ElementTree.indent(document, "\t")
    document.write(xml, encoding="utf-8", xml_declaration=True)


def faults(xml: Path) -> Iterator[str]:
    """Describe each fault of a saved model, as the rest of a sentence that starts with its name."""
    try:
        layers = _computing_layers(ElementTree.parse(xml).getroot())
        model = openvino.Core().read_model(xml)
        promised = model.get_rt_info(INTEGER_LAYERS).astype(int)
    except (OSError, ElementTree.ParseError, RuntimeError) as error:
        yield f"cannot be read: {str(error).strip().splitlines()[-1]}"
        return

    image = model.input()
    if image.element_type != openvino.Type.u8 or list(image.shape)[::3] != [1, 3]:
        yield "does not take uint8 [1, H, W, 3]"
    weights = list(_integer_weights(model))
    if len(weights) != promised:
        yield f"has {len(weights)} INT8 convolutions in place of {promised}"
    if saturating := [name for name, weight in weights if _saturates(weight)]:
        yield f"has weights that saturate on CPUs without VNNI, in {', '.join(saturating)}"
    marks = [f"rt_info/attribute[@name='{mark['name']}']" for mark in _FULL_PRECISION]
    if any(layer.find(mark) is None for layer in layers for mark in marks):
        yield "lets OpenVINO compute floats in bf16"


def _computing_layers(net: ElementTree.Element) -> list[ElementTree.Element]:
    return [layer for layer in net.iterfind("layers/layer") if layer.get("type") != "Const"]


def _integer_weights(model: openvino.Model) -> Iterator[tuple[str, NDArray[np.int8]]]:
    """The name and weights of each convolution whose weights are stored as int8."""
    for layer in model.get_ordered_ops():
        if layer.get_type_name() in ("Convolution", "GroupConvolution"):
            kernel = layer.input_value(1).get_node()
            while kernel.inputs():
                kernel = kernel.input_value(0).get_node()
            if kernel.get_element_type() == openvino.Type.i8:
                yield layer.friendly_name, kernel.get_data()


def _saturates(weight: NDArray[np.int8]) -> bool:
    """Whether the weights can overflow on a CPU without VNNI.

    Such a CPU adds the products of two neighbouring input channels in 16 bits.
    """
    pairs = np.add.reduceat(weight.astype(int), range(0, weight.shape[-3], 2), axis=-3)
    return bool(np.abs(pairs).max() > MAX_PAIR)
