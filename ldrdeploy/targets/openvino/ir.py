"""Writing a model as IR files that keep their float parts in float32 on every CPU."""

from pathlib import Path
from xml.etree import ElementTree

from ldrdeploy.targets.openvino.runtime import openvino

FULL_PRECISION = (
    {"name": "DisablePrecisionConversion", "version": "0", "value": "dynamic:bf16,f16"},
    {"name": "precise", "version": "0"},
)
"""By default OpenVINO computes in bf16 or f16 where the CPU can, which moves corners by a pixel.

These layer attributes forbid that: the first in current releases, the second in earlier ones. Each
release skips the one that it does not know. The Python API cannot set the first.
"""


def save(model: openvino.Model, xml: Path) -> None:
    """Write `xml`, and the weights beside it."""
    openvino.save_model(model, xml, compress_to_fp16=False)
    document = ElementTree.parse(xml)
    for layer in document.iterfind("layers/layer"):
        if layer.get("type") != "Const":
            notes = ElementTree.SubElement(layer, "rt_info")
            notes.extend(ElementTree.Element("attribute", mark) for mark in FULL_PRECISION)
    ElementTree.indent(document, "\t")
    document.write(xml, encoding="utf-8", xml_declaration=True)
