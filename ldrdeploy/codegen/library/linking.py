"""Links a compiled model and the C glue into a shared library."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import numpy as np

from ldrdeploy.codegen.abi import ALIGNMENT, PAGE_BYTES
from ldrdeploy.codegen.layout import round_up
from ldrdeploy.codegen.library import toolchain
from ldrdeploy.codegen.library.model import CompiledModel
from ldrdeploy.codegen.templates import ENVIRONMENT
from ldrdeploy.codegen.tir import OVERREACH
from ldrdeploy.core.resources import TARGET_SOURCES

System = Literal["android", "linux"]

SOURCES = TARGET_SOURCES / "native"
_LINKING = (
    *(
        "-shared",
        "-Bsymbolic",
        "--gc-sections",
        "--hash-style=both",
        "--build-id=sha1",
        "--discard-all",
        "--eh-frame-hdr",
    ),
    *("-z", f"max-page-size={PAGE_BYTES}", "-z", f"common-page-size={PAGE_BYTES}"),
    *("-z", "relro", "-z", "now", "-z", "noexecstack"),
)


def link_library(
    model: CompiledModel, prefix: str, system: System, output: Path, extras: Sequence[Path] = ()
) -> None:
    """Write the library whose symbols start with `prefix`, with the objects `extras` in it too."""
    triple = model.program.architecture.triple
    with TemporaryDirectory() as name:
        folder = Path(name)
        tables = b"".join(model.tables)
        (folder / "tables.bin").write_bytes(tables + bytes(OVERREACH))
        (folder / "model.h").write_text(_render("model.h.jinja", model, prefix), encoding="utf-8")
        objects = [folder / "library.o", *extras]
        toolchain.compile_c(SOURCES / "library.c", triple, objects[0], ["-I."])
        for isa, code in model.objects.items():
            objects.append(folder / f"{isa}.o")
            objects[-1].write_bytes(code)

        exports = folder / "exports.map"
        exports.write_text(f"{{ global: {prefix}_*; Java_*; JNI_*; local: *; }};", encoding="utf-8")
        options = [*_LINKING, f"--soname={output.name}", f"--version-script={exports}"]
        if triple.startswith("aarch64"):
            # This avoids an erratum of the Cortex-A53, as the NDK does.
            options.append("--fix-cortex-a53-843419")
        if system == "android":
            objects.append(_android_libc(triple, folder))
            options.append("--no-undefined")
        toolchain.link(*options, *objects, "-o", output)


def _android_libc(triple: str, folder: Path) -> Path:
    """Build a stub library that tells the linker which names Android's C library supplies."""
    code = toolchain.compile_c(SOURCES / "libc_stub.c", triple, folder / "libc.o", ["-w"])
    toolchain.link("-shared", "-soname", "libc.so", code, "-o", folder / "libc.so")
    return folder / "libc.so"


def _render(template: str, model: CompiledModel, prefix: str) -> str:
    program = model.program
    sizes = [len(table) for table in model.tables]
    context: dict[str, Any] = {
        "prefix": prefix,
        "symbols": model.symbols,
        "sets": program.architecture.instruction_sets,
        "c_string": _c_string,
        "float_only": not any(map(program.graph.is_integer, program.graph.nodes)),
        "steps": zip(program.fused_kernels, np.cumsum([0, *sizes]), strict=False),
        "image": program.graph.input.shape,
        "outputs": {key: program.arena.places[name] for key, name in program.graph.outputs.items()},
        "arena_bytes": program.arena.bytes,
        "scratch_bytes": round_up(model.scratch_bytes, ALIGNMENT) + OVERREACH,
    }
    return ENVIRONMENT.from_string((SOURCES / template).read_text("utf-8")).render(context)


def _c_string(text: str) -> str:
    return '"' + "".join(f"\\{byte:03o}" for byte in text.encode(errors="replace")) + '"'
