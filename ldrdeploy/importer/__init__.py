"""Imports an ONNX file from any exporter as the canonical graph, and prunes unused outputs."""

from ldrdeploy.importer.model import ImportedModel, import_model
from ldrdeploy.importer.options import ModelOptions
from ldrdeploy.importer.summary import Summary

__all__ = ["ImportedModel", "ModelOptions", "Summary", "import_model"]
