"""The object code of the frame entry points: generated kernels, and the C that plans for them."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from ldrdeploy.codegen.frames import PICKERS, Picker, filtering, frame_functions
from ldrdeploy.codegen.isa import Architecture
from ldrdeploy.codegen.library import sources
from ldrdeploy.codegen.library.objects import compile_llvm, write_llvm
from ldrdeploy.codegen.templates import resize_facts
from ldrdeploy.core.packaging import Packaging
from ldrdeploy.data.resize import FILTERS
from ldrdeploy.data.yuv import matrices
from ldrdeploy.graph import Graph

_GLUE = ("frame_kernels.h.jinja", "planes.h", "sampling.h", "filtering.h", "frames.c")


def frame_objects(
    graph: Graph, packaging: Packaging, architecture: Architecture, folder: Path, resize: str
) -> list[Path]:
    """Write them into `folder`. They hold only what the method `resize` needs."""
    pickers = [
        (isa.name, one) for isa in architecture.instruction_sets for one in PICKERS[isa.name]
    ]
    objects, symbols = [], {}
    for picker in dict.fromkeys(picker for _, picker in pickers):
        symbols[picker], code = _kernels(picker, architecture, resize in FILTERS)
        objects.append(folder / f"frames_{picker.isa.name}.o")
        objects[-1].write_bytes(code)

    glue = [f"native/{name}" for name in _GLUE]
    tables = {"pickers": pickers, "symbols": symbols, "matrices": matrices(), "tiling": filtering}
    return objects + sources.compile_c(
        glue, graph, packaging, architecture.triple, folder, **tables, **resize_facts(resize)
    )


@cache
def _kernels(
    picker: Picker, architecture: Architecture, filters: bool
) -> tuple[dict[str, str], bytes]:
    """Each kernel's symbol, and the object code. They are the same for every model."""
    functions = frame_functions(picker, architecture.index_type, filters)
    symbols = {name: f"frame_{picker.isa.name}_{name}" for name in functions}
    named = {symbols[name]: function for name, function in functions.items()}
    with TemporaryDirectory() as folder:
        source = write_llvm(named, architecture, picker.isa, Path(folder, "frames.ll"))
        return symbols, compile_llvm(source, architecture).read_bytes()
