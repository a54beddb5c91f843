"""IR files, with the layer attributes that steer the CPU plugin and that Python cannot set."""

from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray

from ldrdeploy.quantize.rounding import MAX_PAIR
from ldrdeploy.targets.openvino.runtime import openvino

_FULL_PRECISION = (
    {"name": "DisablePrecisionConversion", "value": "dynamic:bf16,f16"},
    {"name": "precise"},
)
"""By default OpenVINO computes floats in bf16 or f16 where the CPU can, which moves corners.

Current releases obey the first attribute, earlier ones the second, and each skips the other.
"""

_DIRECT_KERNELS = {"name": "primitives_priority", "value": "cpu:jit_avx512_1x1,cpu:jit_avx512"}
"""On thin layers these beat the default, which is built for large matrices. Other CPUs skip it."""
_THIN_CHANNELS = 96

INTEGER_LAYERS = ["ldrdeploy", "integer_layers"]
"""Where a model's runtime information says how many INT8 convolutions its graph had."""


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
    """What is wrong with saved files, each to follow the model's name in a sentence."""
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
    """The name and weights of each convolution whose kernel starts from int8."""
    for layer in model.get_ordered_ops():
        if layer.get_type_name() in ("Convolution", "GroupConvolution"):
            kernel = layer.input_value(1).get_node()
            while kernel.inputs():
                kernel = kernel.input_value(0).get_node()
            if kernel.get_element_type() == openvino.Type.i8:
                yield layer.friendly_name, kernel.get_data()


def _saturates(weight: NDArray[np.int8]) -> bool:
    """Without VNNI, the products of two neighbouring input channels are added in 16 bits."""
    pairs = np.add.reduceat(weight.astype(int), range(0, weight.shape[-3], 2), axis=-3)
    return bool(np.abs(pairs).max() > MAX_PAIR)
