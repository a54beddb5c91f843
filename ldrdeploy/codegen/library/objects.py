"""TIR functions to object code, with no TVM runtime.

TVM lowers them to LLVM IR. Clang optimises that in a process of its own, so that instruction sets
compile side by side, and with unrolling left to the kernels, which have already chosen it.
"""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tvm

from ldrdeploy.codegen.isa import Architecture, InstructionSet
from ldrdeploy.codegen.library.toolchain import zig

_CONSTRUCTORS = re.compile(r"^@llvm\.global_ctors.*$", re.MULTILINE)
_DEBUG_VERSION = re.compile(r'"Debug Info Version", i32 \d+')
_CLANG = (
    *("-O2", "-fPIC", "-w", "-fno-unroll-loops", "-fno-vectorize", "-fno-slp-vectorize"),
    *("-mllvm", "-lsr-exp-narrow"),  # Finds better addresses in loops that have many.
)


def write_llvm(
    functions: Mapping[str, Any], architecture: Architecture, isa: InstructionSet, path: Path
) -> Path:
    """Write the functions as LLVM IR, each under its name as a C symbol."""
    target = tvm.target.Target(
        {"kind": "llvm", "mtriple": architecture.triple, "mattr": isa.features, "opt-level": 0}
    )
    module = tvm.IRModule(
        {
            name: function.with_attr({"global_symbol": name, "target": target})
            for name, function in functions.items()
        }
    )
    # Kernels use only what LLVM has, so the slow `LowerIntrin` pass would find nothing to do.
    text = tvm.get_global_func("target.build.llvm")(module, target).inspect_source("ll")
    # LLVM drops debug information of an unknown version, and with it TVM's paths.
    text = _DEBUG_VERSION.sub('"Debug Info Version", i32 0', _CONSTRUCTORS.sub("", text))
    # There is no C library to call for a loop that copies or fills.
    text = text.replace('"target-features"', '"no-builtins" "target-features"')
    path.write_text(text, encoding="utf-8")
    return path


def compile_llvm(source: Path, architecture: Architecture) -> Path:
    output = source.with_suffix(".o")
    options = [f"--target={architecture.triple}", *_CLANG]
    zig("clang", *options, "-c", source.name, "-o", output.name, folder=source.parent)
    return output
