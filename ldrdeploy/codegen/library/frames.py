"""The object code of the frame entry points: generated kernels, and the C that plans for them."""

import json
from functools import partial
from pathlib import Path

from ldrdeploy.codegen.frames import filtering, frame_functions
from ldrdeploy.codegen.isa import Architecture
from ldrdeploy.codegen.isa.contract import Picker
from ldrdeploy.codegen.library import sources
from ldrdeploy.codegen.library.objects import (
    Files,
    compile_llvm,
    compile_once,
    keep_kernel,
    write_llvm,
)
from ldrdeploy.codegen.templates import resize_facts
from ldrdeploy.core.cache import Cache
from ldrdeploy.core.packaging import Packaging
from ldrdeploy.data.resize import FILTERS
from ldrdeploy.data.yuv import matrices
from ldrdeploy.graph import Graph

_GLUE = ("frame_kernels.h.jinja", "planes.h", "sampling.h", "filtering.h", "frames.c")


def frame_objects(
    graph: Graph,
    packaging: Packaging,
    architecture: Architecture,
    folder: Path,
    resize: str,
    cache: Cache | None = None,
    keep: Path | None = None,
) -> list[Path]:
    """Write the objects into `folder`. They hold only what the method `resize` needs."""
    pickers = [(isa.name, one) for isa in architecture.instruction_sets for one in isa.pickers()]
    objects, symbols, filters = [], {}, resize in FILTERS
    for name, picker in {picker.isa.name: picker for _, picker in pickers}.items():
        build = partial(_compile, picker, architecture, filters, folder, keep)
        files = compile_once(("frame-kernels", name, filters), cache, keep, build)
        symbols[name] = json.loads(files["symbols.json"])
        objects.append(folder / f"frames_{name}.o")
        objects[-1].write_bytes(files["frames.o"])

    glue = [f"native/{name}" for name in _GLUE]
    tables = {"pickers": pickers, "symbols": symbols, "matrices": matrices(), "tiling": filtering}
    return objects + sources.compile_c(
        glue, graph, packaging, architecture.triple, folder, **tables, **resize_facts(resize)
    )


def _compile(
    picker: Picker, architecture: Architecture, filters: bool, folder: Path, keep: Path | None
) -> Files:
    """The object code, and each kernel's symbol. They are the same for every model."""
    functions = frame_functions(picker, architecture.index_type, filters)
    symbols = {name: f"frame_{picker.isa.name}_{name}" for name in functions}
    named = {symbols[name]: function for name, function in functions.items()}
    if keep:
        for name, symbol in symbols.items():
            keep_kernel(named[symbol], symbol, architecture, picker.isa, keep, f"frame-{name}")
    source = write_llvm(named, architecture, picker.isa, folder / "frames.ll")
    code = compile_llvm(source, architecture).read_bytes()
    return {"frames.o": code, "symbols.json": json.dumps(symbols).encode()}
