"""The object code of the frame entry points: generated kernels, and the C that plans for them."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from ldrdeploy.data.yuv import matrices
from ldrdeploy.graph import Graph
from ldrdeploy.kernels.frames import PICKERS, Picker, frame_functions
from ldrdeploy.kernels.isa import Architecture
from ldrdeploy.native import sources
from ldrdeploy.native.objects import compile_llvm, write_llvm
from ldrdeploy.targets.contract import Packaging

_GLUE = ("native/frame_kernels.h.jinja", "native/sampling.h", "native/planes.h", "native/frames.c")


def frame_objects(
    graph: Graph, packaging: Packaging, architecture: Architecture, folder: Path
) -> list[Path]:
    """Write them into `folder`."""
    pickers = [
        (isa.name, one) for isa in architecture.instruction_sets for one in PICKERS[isa.name]
    ]
    objects, symbols = [], {}
    for picker in dict.fromkeys(picker for _, picker in pickers):
        symbols[picker], code = _kernels(picker, architecture)
        objects.append(folder / f"frames_{picker.isa.name}.o")
        objects[-1].write_bytes(code)

    tables = {"pickers": pickers, "symbols": symbols, "matrices": matrices()}
    return objects + sources.compile_c(
        _GLUE, graph, packaging, architecture.triple, folder, **tables
    )


@cache
def _kernels(picker: Picker, architecture: Architecture) -> tuple[list[str], bytes]:
    """They are the same for every model."""
    functions = frame_functions(picker, architecture.index_type)
    with TemporaryDirectory() as folder:
        source = write_llvm(functions, architecture, picker.isa, Path(folder, "frames.ll"))
        return list(functions), compile_llvm(source, architecture).read_bytes()
