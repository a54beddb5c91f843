"""From an ONNX file, however it was exported, to the pruned canonical graph."""

from ldrdeploy.importer.model import ImportedModel, import_model
from ldrdeploy.importer.options import ModelOptions
from ldrdeploy.importer.summary import Summary

__all__ = ["ImportedModel", "ModelOptions", "Summary", "import_model"]
