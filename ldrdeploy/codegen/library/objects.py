"""Compiles TIR functions to object code that needs no TVM runtime.

TVM lowers them to LLVM IR. Clang optimises that in a process of its own, so that instruction sets
compile side by side, and with unrolling left to the kernels, which have already chosen it.
"""

import re
import threading
from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from ldrdeploy.codegen.isa import Architecture, InstructionSet
from ldrdeploy.codegen.library.toolchain import zig
from ldrdeploy.codegen.tir import VOLATILE_LOAD
from ldrdeploy.core.cache import Cache, Key
from ldrdeploy.core.tasks import POLL_SECONDS, checkpoint

Files = dict[str, bytes]

_CONSTRUCTORS = re.compile(r"^@llvm\.global_ctors.*$", re.MULTILINE)
_DEBUG_VERSION = re.compile(r'"Debug Info Version", i32 \d+')
_VOLATILE = re.compile(rf"call (<[^>]+>) @{VOLATILE_LOAD}_\w+\((ptr [^)]+)\)")
_CLANG = (
    *("-O2", "-fPIC", "-w", "-fno-unroll-loops", "-fno-vectorize", "-fno-slp-vectorize"),
    *("-mllvm", "-lsr-exp-narrow"),  # Finds better addresses in loops that have many.
)
_IN_WRITTEN_ORDER = (
    *("-mllvm", "-opt-disable=reassociate", "-mllvm", "-pre-RA-sched=source"),
    *("-mllvm", "-enable-misched=false"),
)


def write_llvm(
    functions: Mapping[str, Any], architecture: Architecture, isa: InstructionSet, path: Path
) -> Path:
    """Write the functions as LLVM IR, each under its name as a C symbol."""
    import tvm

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
    # `uwtable` asks for unwind tables.
    text = text.replace('"target-features"', 'uwtable "no-builtins" "target-features"')
    text = _VOLATILE.sub(r"load volatile \1, \2, align 1", text)
    if isa.core:
        text = text.replace('"no-builtins"', f'"no-builtins" "tune-cpu"="{isa.core}"')
    path.write_text(text, encoding="utf-8")
    return path


def compile_llvm(
    source: Path, architecture: Architecture, assembly: bool = False, keep_order: bool = False
) -> Path:
    """Write the object code, or else the `assembly`, beside `source`."""
    flag, output = (
        ("-S", source.with_suffix(".s")) if assembly else ("-c", source.with_suffix(".o"))
    )
    options = [f"--target={architecture.triple}", *_CLANG, flag]
    options += _IN_WRITTEN_ORDER if keep_order else ()
    zig("clang", *options, source.name, "-o", output.name, folder=source.parent)
    return output


def keep_kernel(
    function: Any,
    symbol: str,
    architecture: Architecture,
    isa: InstructionSet,
    keep: Path,
    title: str,
    keep_order: bool = False,
) -> None:
    """Write one kernel's TIR, LLVM IR and assembly into the folder `keep`."""
    keep.mkdir(parents=True, exist_ok=True)
    title = re.sub(r"[^\w.-]+", "_", title, flags=re.ASCII)
    title = title if len(title) <= 160 else f"{title[:80]}~{title[-80:]}"
    source = keep / f"{architecture.name}-{isa.name}-{title}.ll"
    source.with_suffix(".tir").write_text(function.script(), encoding="utf-8")
    write_llvm({symbol: function}, architecture, isa, source)
    compile_llvm(source, architecture, assembly=True, keep_order=keep_order)


def compile_once(
    key: Key, cache: Cache | None, keep: Path | None, build: Callable[[], Files]
) -> Files:
    """The files from this process's recent builds, from `cache`, or else from `build`.

    A second thread that wants the same files waits for the first. With `keep` they are always
    built, since that is what fills the folder.
    """
    lock, files = _recent(key)
    while not lock.acquire(timeout=POLL_SECONDS):
        checkpoint()
    try:
        stored = cache.get(key) if cache else None
        files.update(build() if keep else files or stored or build())
        if cache and not stored:
            cache.put(key, files)
        return files
    finally:
        lock.release()


@lru_cache(maxsize=24)
def _recent(key: Key) -> tuple[threading.Lock, Files]:
    return threading.Lock(), {}
