"""Holds every runtime in a benchmark to an older x86 instruction set, and checks that it obeys.

LiteRT, ONNX Runtime and ncnn have no common setting for this. So the benchmark starts again in a
process to which CPUID reports an older processor, and each runtime picks its kernels as it would
there. The caches and the execution units remain those of this host.
"""

import ctypes
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from ldrdeploy.codegen.library import toolchain

LEVELS = ("sse4", "avx2", "avxvnni", "avx512")

_LEVEL = "LDRDEPLOY_CPU_LEVEL"
_SAMPLING_SECONDS = 0.05
_NO_AVX512 = "glibc.cpu.hwcaps=-AVX512F,-AVX512CD,-AVX512BW,-AVX512DQ,-AVX512VL"
_NO_AVX = ",-AVX,-AVX2,-FMA,-AVX_Fast_Unaligned_Load"
"""The C library picks its versions of memcpy and the like before any other library is loaded."""

option = click.option(
    "--instruction-set",
    type=click.Choice(LEVELS[:-1]),
    help="Hide newer instruction sets from us and from every peer. Needs Linux on x86-64.",
)


def hold_to(instruction_set: str | None) -> None:
    """Run this command again with newer instruction sets hidden, and exit, unless they are."""
    if _LEVEL in os.environ:
        os.environ.pop("LD_PRELOAD", None)  # The compilers that we start need no holding.
    elif instruction_set:
        with TemporaryDirectory() as folder:
            settings = {
                _LEVEL: str(LEVELS.index(instruction_set)),
                "LD_PRELOAD": str(build(Path(folder))),
                "GLIBC_TUNABLES": _NO_AVX512 + (_NO_AVX if instruction_set == "sse4" else ""),
            }
            command = [sys.executable, *sys.orig_argv[1:]]
            sys.exit(subprocess.run(command, env=os.environ | settings).returncode)


def check_held(call: Callable[[], object]) -> None:
    """In a process that is held, raise if `call` runs an instruction that is hidden."""
    if _LEVEL in os.environ:
        newest = newest_instructions(call, ctypes.CDLL(None))
        if LEVELS.index(newest) > int(os.environ[_LEVEL]):
            raise RuntimeError(f"it runs {newest} instructions, although they are hidden")


def newest_instructions(call: Callable[[], object], library: ctypes.CDLL) -> str:
    """The newest of `LEVELS` among about a thousand sampled instructions of repeated calls."""

    def repeat() -> None:
        end = time.thread_time() + _SAMPLING_SECONDS
        while time.thread_time() < end:
            call()

    return LEVELS[library.sample_instructions(ctypes.CFUNCTYPE(None)(repeat))]


def build(folder: Path) -> Path:
    library = folder / "older_cpu.so"
    flags = "-O2", "-shared", "-fPIC", "-mcpu=baseline"
    toolchain.zig("cc", *flags, Path(__file__).with_suffix(".c"), "-o", library)
    return library
