"""The canonical graph that every stage after import works on."""

from ldrdeploy.graph import ops
from ldrdeploy.graph.structure import Graph, Node, Quantization, Shape

__all__ = ["Graph", "Node", "Quantization", "Shape", "ops"]
