"""A graph compiled for every instruction set of one architecture, ready to be linked."""

import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ldrdeploy.codegen.isa import Architecture, InstructionSet
from ldrdeploy.codegen.library.objects import (
    Files,
    compile_llvm,
    compile_once,
    keep_kernel,
    write_llvm,
)
from ldrdeploy.codegen.program import Program
from ldrdeploy.core.cache import Cache
from ldrdeploy.core.tasks import Tasks
from ldrdeploy.graph import Graph
from ldrdeploy.graph.storage import save_graph


@dataclass(frozen=True)
class CompiledModel:
    program: Program
    objects: dict[str, bytes]
    """Object code by name: one or two modules for each instruction set."""
    tables: list[bytes]
    """The constants of each fused kernel."""
    symbols: dict[str, list[str]]
    """For each instruction set and variant, the function of each fused kernel."""
    scratch_bytes: int


def compile_model(
    graph: Graph,
    architecture: Architecture,
    instruction_sets: Sequence[InstructionSet] = (),
    cache: Cache | None = None,
    keep: Path | None = None,
) -> CompiledModel:
    """Compile for `instruction_sets`, or else for all that the architecture has.

    `keep` is a folder for the TIR, LLVM IR and assembly of each fused kernel.
    """
    program, sets = Program(graph, architecture), instruction_sets or architecture.instruction_sets
    with TemporaryDirectory() as name:
        save_graph(graph, saved := Path(name, "graph"))
        digest = hashlib.sha256(saved.read_bytes()).hexdigest()
        key = "kernels", digest, architecture.name, *(isa.name for isa in sets)
        files = compile_once(key, cache, keep, lambda: _compile(program, sets, Path(name), keep))
    objects = {name.removesuffix(".o"): code for name, code in files.items() if name.endswith(".o")}
    tables = [files[f"{number}.bin"] for number in range(len(program.fused_kernels))]
    return CompiledModel(program, objects, tables, *json.loads(files["model.json"]))


def _compile(
    program: Program, sets: Sequence[InstructionSet], folder: Path, keep: Path | None
) -> Files:
    architecture, jobs = program.architecture, []
    sets = [one for isa in sets for one in (isa, isa.in_order_variant) if one]
    symbols: dict[str, list[str]] = {isa.name: [] for isa in sets}
    with Tasks(os.cpu_count()) as compilers:
        for isa in sets:
            # The scheduler can only be switched off for a whole module.
            modules: dict[bool, dict[str, Any]] = {}
            for number, function in enumerate(program.functions(isa)):
                fused = program.fused_kernels[number]
                ordered = isa.keeps_order and any(map(program.graph.is_integer, fused.nodes))
                functions = modules.setdefault(ordered, {})
                symbol = _share(function, f"kernel_{isa.name}_{number}", functions)
                symbols[isa.name].append(symbol)
                if keep:
                    title = f"{number:03}-{fused.name}"
                    keep_kernel(function, symbol, architecture, isa, keep, title, ordered)
            for ordered, functions in modules.items():
                name = f"{isa.name}-ordered.ll" if ordered else f"{isa.name}.ll"
                source = write_llvm(functions, architecture, isa, folder / name)
                jobs.append(compilers.submit(compile_llvm, source, architecture, False, ordered))
        files = {job.result().name: job.result().read_bytes() for job in jobs}
    files |= {f"{number}.bin": bytes(one.data) for number, one in enumerate(program.tables)}
    return files | {"model.json": json.dumps([symbols, program.scratch_bytes]).encode()}


def _share(function: Any, name: str, functions: dict[str, Any]) -> str:
    """The name of an equal function in `functions`. If there is none, add this one as `name`."""
    import tvm_ffi

    for other_name, other in functions.items():
        if tvm_ffi.structural_equal(function, other):
            return other_name
    functions[name] = function
    return name
