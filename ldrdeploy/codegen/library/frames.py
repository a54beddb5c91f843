"""The object code of the core: generated kernels, and the C that plans for them."""

import json
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from ldrdeploy.codegen.frames import CONSTANTS, filtering, frame_functions, signatures
from ldrdeploy.codegen.isa import Architecture
from ldrdeploy.codegen.isa.contract import Picker
from ldrdeploy.codegen.library import sources, toolchain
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
from ldrdeploy.geometry import Size
from ldrdeploy.graph import Graph, Node, Shape, ops

_FLAGS = ("-ffp-contract=off", "-fno-math-errno")


def core_files(graph: Graph, resize: str) -> list[str]:
    """The files below targets/ that make up the core, which never calls the model.

    They follow the public header in one translation unit, in this order. So they include nothing,
    each may use what those before it define, and no two may define the same name.
    """
    names = [
        *("basics.h", "frame_kernels.h.jinja", "planes.h", "geometry.c"),
        *("edge_weights.h", "refine.c", "track.c", "rectify.c"),
        *(["masks.c"] if "mask" in graph.outputs else []),
        *("resizing.h", "filtering.h" if resize in FILTERS else "sampling.h", "frames.c"),
        "finish.c",
    ]
    return [f"native/{name}" for name in names]


def outline_of_model(
    size: Size, class_heads: Sequence[int] = (), mask_size: Size | None = None
) -> Graph:
    """A graph that computes nothing, but has the sizes that the core needs to know of a model."""
    image = Node("image", ops.Input(), (), Shape(3, *size[::-1]))
    if mask_size is None:
        return Graph((image,), {}, tuple(class_heads))
    mask = Node("mask", ops.Input(), (), Shape(1, *mask_size[::-1]))
    return Graph((image, mask), {"mask": "mask"})


def core_facts(
    pickers: Sequence[tuple[str, Picker]],
    symbols: Mapping[str, Mapping[str, str]],
    signatures: Mapping[str, str],
    resize: str,
) -> dict[str, object]:
    """What the templates among `core_files` need to know.

    `pickers` has each instruction set's name with each of its pickers. `symbols` gives the C name
    of each kernel, by the name of a picker's own instruction set. Two more facts are optional:
    `core_only` leaves out all that needs the model, and `kernel_source` defines the kernels in C.
    """
    kernels = {"pickers": pickers, "symbols": symbols, "signatures": signatures}
    numbers = {"constants": CONSTANTS, "matrices": matrices(), "tiling": filtering}
    return {**kernels, **numbers, **resize_facts(resize)}


def frame_objects(
    graph: Graph,
    packaging: Packaging,
    architecture: Architecture,
    folder: Path,
    resize: str,
    cache: Cache | None = None,
    keep: Path | None = None,
    core_only: bool = False,
) -> list[Path]:
    """Write the objects into `folder`. They hold only what the method `resize` needs.

    With `core_only` they need no model, and use the first of the architecture's instruction sets.
    """
    instruction_sets = architecture.instruction_sets[: 1 if core_only else None]
    pickers = [(isa.name, one) for isa in instruction_sets for one in isa.pickers()]
    objects, symbols, filters = [], {}, resize in FILTERS
    for name, picker in {picker.isa.name: picker for _, picker in pickers}.items():
        build = partial(_compile, picker, architecture, filters, folder, keep)
        files = compile_once(("frame-kernels", name, filters), cache, keep, build)
        symbols[name], declared = json.loads(files["symbols.json"])
        objects.append(folder / f"frames_{name}.o")
        objects[-1].write_bytes(files["frames.o"])

    facts = core_facts(pickers, symbols, declared, resize)
    names = core_files(graph, resize)
    if core_only:
        facts["core_only"] = True
    else:
        names.append("native/locate.c")
    # The user names the public header, so the other files are kept in a folder of their own.
    paths = [sources.write(sources.HEADER, graph, packaging, folder, **facts)]
    paths += [sources.write(name, graph, packaging, folder / "core", **facts) for name in names]
    header, *parts = (f'#include "{path.relative_to(folder)}"' for path in paths)
    exported = ["#pragma GCC visibility push(default)", header, "#pragma GCC visibility pop"]
    (folder / "core.c").write_text("\n".join([*exported, *parts, ""]), "utf-8")
    code = toolchain.compile_c(Path("core.c"), architecture.triple, folder / "core.o", _FLAGS)
    return [*objects, code]


def _compile(
    picker: Picker, architecture: Architecture, filters: bool, folder: Path, keep: Path | None
) -> Files:
    """The object code, and each kernel's symbol and signature. No model changes them."""
    functions = frame_functions(picker, architecture.index_type, filters)
    symbols = {name: f"frame_{picker.isa.name}_{name}" for name in functions}
    named = {symbols[name]: function for name, function in functions.items()}
    if keep:
        for name, symbol in symbols.items():
            keep_kernel(named[symbol], symbol, architecture, picker.isa, keep, f"frame-{name}")
    source = write_llvm(named, architecture, picker.isa, folder / "frames.ll")
    code = compile_llvm(source, architecture).read_bytes()
    return {"frames.o": code, "symbols.json": json.dumps([symbols, signatures(functions)]).encode()}
