"""From a graph to the TIR functions, tables and memory plan of one architecture's library."""

from collections.abc import Iterator
from typing import Any

from ldrdeploy.codegen.floats.evaluator import write_float_step
from ldrdeploy.codegen.floats.products import write_product
from ldrdeploy.codegen.integer.chain import write_integer_step
from ldrdeploy.codegen.isa import Architecture, InstructionSet
from ldrdeploy.codegen.kernel import Kernel
from ldrdeploy.codegen.plan import (
    Product,
    merge_pixel_moves,
    plan_arena,
    plan_products,
    plan_steps,
    spell_out_softmax,
)
from ldrdeploy.codegen.tables import Tables
from ldrdeploy.graph import Graph


class Program:
    """`tables` and `scratch_bytes` are complete once all `functions` have been taken."""

    def __init__(self, graph: Graph, architecture: Architecture) -> None:
        self.graph = spell_out_softmax(merge_pixel_moves(plan_products(graph.without_unused())))
        self.architecture = architecture
        steps = plan_steps(self.graph)
        self.arena = plan_arena(self.graph, steps)
        self.steps = [step for step in steps if not step.joins]
        self.tables = [Tables() for _ in self.steps]
        self.scratch_bytes = 0

    def functions(self, isa: InstructionSet) -> Iterator[Any]:
        """A TIR function for each step."""
        for step, tables in zip(self.steps, self.tables, strict=True):
            places = {name: self.arena.places[name] for name in (*step.reads, step.result.name)}
            kernel = Kernel(self.graph, places, tables, self.architecture, isa)
            if any(self.graph.is_integer(node) for node in step.nodes):
                write_integer_step(kernel, step)
            elif isinstance(step.result.op, Product):
                write_product(kernel, step.result, step.result.op)
            else:
                write_float_step(kernel, step)
            self.scratch_bytes = max(self.scratch_bytes, kernel.scratch_bytes)
            yield kernel.builder.function()
