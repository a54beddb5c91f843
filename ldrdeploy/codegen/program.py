"""Turns a graph into the TIR functions, tables and memory plan of one architecture."""

import logging
from collections.abc import Iterator
from typing import Any

from ldrdeploy.codegen.floats.evaluator import write_float_kernel
from ldrdeploy.codegen.floats.products import write_product
from ldrdeploy.codegen.integer.chain import write_integer_kernel
from ldrdeploy.codegen.isa import Architecture, InstructionSet
from ldrdeploy.codegen.kernel import KernelWriter, Tables
from ldrdeploy.codegen.plan import (
    Product,
    fuse_nodes,
    merge_pixel_moves,
    plan_arena,
    plan_products,
    spell_out_softmax,
)
from ldrdeploy.core.tasks import checkpoint
from ldrdeploy.graph import Graph

_log = logging.getLogger(__name__)


class Program:
    """`tables` and `scratch_bytes` are filled in as `functions` generates the kernels."""

    def __init__(self, graph: Graph, architecture: Architecture) -> None:
        self.graph = spell_out_softmax(merge_pixel_moves(plan_products(graph.without_unused())))
        self.architecture = architecture
        fused_kernels = fuse_nodes(self.graph)
        self.arena = plan_arena(self.graph, fused_kernels)
        self.fused_kernels = [fused for fused in fused_kernels if not fused.joins]
        self.tables = [Tables() for _ in self.fused_kernels]
        self.scratch_bytes = 0
        _log.debug("The arena of %s takes %d bytes.", architecture.name, self.arena.bytes)
        for number, fused in enumerate(self.fused_kernels):
            offset = self.arena.places[fused.result.name].offset
            _log.debug("Kernel %d computes %s, at offset %d.", number, fused.name, offset)

    def functions(self, isa: InstructionSet) -> Iterator[Any]:
        """Generate a TIR function for each fused kernel."""
        for fused, tables in zip(self.fused_kernels, self.tables, strict=True):
            checkpoint()
            places = {name: self.arena.places[name] for name in (*fused.reads, fused.result.name)}
            kernel = KernelWriter(self.graph, places, tables, self.architecture, isa)
            if any(self.graph.is_integer(node) for node in fused.nodes):
                write_integer_kernel(kernel, fused)
            elif isinstance(fused.result.op, Product):
                write_product(kernel, fused.result, fused.result.op)
            else:
                write_float_kernel(kernel, fused)
            self.scratch_bytes = max(self.scratch_bytes, kernel.scratch_bytes)
            yield kernel.builder.function()
