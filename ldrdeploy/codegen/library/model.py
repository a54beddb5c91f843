"""A graph compiled for every instruction set of one architecture, ready to be linked."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import tvm_ffi

from ldrdeploy.codegen.isa import Architecture, InstructionSet
from ldrdeploy.codegen.library.objects import compile_llvm, write_llvm
from ldrdeploy.codegen.program import Program
from ldrdeploy.graph import Graph


@dataclass(frozen=True)
class CompiledModel:
    program: Program
    objects: dict[str, bytes]
    """Object code by the name of its instruction set."""
    symbols: dict[str, list[str]]
    """For each instruction set, the function of each step."""


def compile_model(
    graph: Graph, architecture: Architecture, instruction_sets: Sequence[InstructionSet] = ()
) -> CompiledModel:
    """Compile for `instruction_sets`, or else for all that the architecture has."""
    program = Program(graph, architecture)
    symbols, jobs = {}, {}
    with TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as compilers:
        for isa in instruction_sets or architecture.instruction_sets:
            functions: dict[str, Any] = {}
            symbols[isa.name] = [
                _share(function, f"kernel_{isa.name}_{number}", functions)
                for number, function in enumerate(program.functions(isa))
            ]
            source = write_llvm(functions, architecture, isa, Path(folder, f"{isa.name}.ll"))
            jobs[isa.name] = compilers.submit(compile_llvm, source, architecture)
        objects = {name: job.result().read_bytes() for name, job in jobs.items()}
    return CompiledModel(program, objects, symbols)


def _share(function: Any, name: str, functions: dict[str, Any]) -> str:
    """The name of the same code among `functions`, to which it is added if it is new."""
    for other_name, other in functions.items():
        if tvm_ffi.structural_equal(function, other):
            return other_name
    functions[name] = function
    return name
