"""The arm64 library without a phone: its size, instructions under QEMU, and modelled cycles.

    python -m benchmarks.arm [WIDTH | sample | MODEL.onnx]...

It needs qemu-user and LLVM 17 or later. It prints Markdown. No figure is a phone's latency.
"""

import re
import subprocess
import sys
from pathlib import Path

import click
import numpy as np

from benchmarks import blocks, workload
from benchmarks.library import Library, describe
from benchmarks.timing import table
from ldrdeploy.cli import options
from ldrdeploy.codegen.isa import AARCH64
from ldrdeploy.codegen.library.loader import HOST_MACHINE
from ldrdeploy.codegen.program import Program
from ldrdeploy.core.packaging import Packaging
from ldrdeploy.devices import qemu
from ldrdeploy.importer import ModelOptions
from ldrdeploy.targets import android, libraries

_CORES = ("cortex-a55", "neoverse-n1")
_MODELLED = ("neon", "dotprod")
"""Neither core has i8mm."""
_HOT_LOOPS = 8
_PROCESSES = 15
_RECORDED = {"width 0.35, 224x224": {"neon": 32.5e6, "dotprod": 17.06e6}}
"""LiteRT's instructions, which are not counted here: see docs/benchmarks/latency.md."""

_FIRST_RESULT = """
import ctypes, mmap, sys, time
path, function, pixels, *sizes = sys.argv[1:]
maps = [mmap.mmap(-1, int(size), mmap.MAP_PRIVATE) for size in sizes]
pointers = [ctypes.byref(ctypes.c_char.from_buffer(one)) for one in maps]
rgb = b"\\x80" * int(pixels)
start = time.perf_counter()
status = ctypes.CDLL(path)[function](rgb, *pointers)
print(time.perf_counter() - start)
sys.exit(status)
"""


@click.command(help=__doc__)
@click.argument("models", nargs=-1)
@options.model
@click.option("--profile", is_flag=True, help="Also give each step's instructions.")
def main(models: tuple[str, ...], model_options: ModelOptions, profile: bool) -> None:
    if not qemu.emulator(AARCH64.name):
        raise click.ClickException("qemu-aarch64 is missing; install qemu-user.")
    blocks.llvm_program("mca")
    for work in workload.each(models, model_options):
        host, abi = Library(work), android.ABIS[AARCH64.name]
        libraries.build_libraries(
            host.graph, Packaging(), work.folder, "android", {AARCH64.name: abi}, android._GLUE
        )
        library = libraries.library_path(work.folder, Packaging(), abi)
        print(f"## {work.title}, arm64\n\n{_footprint(library, host)}", flush=True)

        rgb, shapes = work.calibration[0], host.runner.shapes
        counts = {
            isa.name: qemu.count_instructions(library, rgb, shapes, isa.name)
            for isa in AARCH64.instruction_sets
        }
        print(_instructions(counts, _RECORDED.get(work.title, {})))
        steps = [describe(step) for step in Program(host.graph, AARCH64).fused_kernels]
        if profile:
            columns = ([f"{n / 1e3:.0f}" for _, n in count.steps] for count in counts.values())
            header = ("step", "layers", *(f"{isa}, thousands (emulated)" for isa in counts))
            print(table(header, zip(range(len(steps)), steps, *columns, strict=True)))
        for isa in _MODELLED:
            print(_cycles(blocks.executed(library, rgb, shapes, isa), isa, steps), flush=True)


def _footprint(library: Path, host: Library) -> str:
    code = blocks.disassemble(library).values()
    moves = " ".join(one.text for one in code if one.function == "ldrnet_workspace_bytes")
    parts = re.findall(r"#(\w+)(?:, lsl #(\d+))?", moves)
    workspace = sum(int(value, 0) << int(shift or 0) for value, shift in parts)
    rows = [
        ("library with weights, frame entry points and JNI", f"{library.stat().st_size:,} bytes"),
        ("workspace of `ldrnet_run`", f"{workspace:,} bytes"),
        (f"loading to first result, on this {HOST_MACHINE} host", f"{_first_result(host):.2f} ms"),
    ]
    return table(("what", "measured"), rows)


def _first_result(host: Library) -> float:
    """The median over fresh processes, with the system's loader and an untouched workspace."""
    runner = host.runner
    masks = "mask" in runner.shapes
    outputs = [
        runner.shapes.get(name, 1) for name in (["mask"] if masks else ["corners", "scores"])
    ]
    sizes = [3 * runner.width * runner.height, *(4 * np.prod(shape) for shape in outputs)]
    function = "ldrnet_run_mask" if masks else "ldrnet_run"
    arguments = map(str, (host.path, function, *sizes, runner.workspace_bytes))
    command = [sys.executable, "-S", "-c", _FIRST_RESULT, *arguments]
    return 1e3 * np.median([float(subprocess.check_output(command)) for _ in range(_PROCESSES)])


def _instructions(counts: dict[str, qemu.InstructionCount], litert: dict[str, float]) -> str:
    rows = [[isa, f"{count.total / 1e6:.2f}", "", ""] for isa, count in counts.items()]
    for row, (isa, count) in zip(rows, counts.items(), strict=True):
        if isa in litert:
            row[2:] = f"{litert[isa] / 1e6:g}", f"{litert[isa] / count.total:.2f}"
    header = ("instruction set", "instructions, millions (emulated)")
    return table((*header, "LiteRT's (recorded earlier)", "times ours"), rows)


def _cycles(executed: list[blocks.Block], isa: str, steps: list[str]) -> str:
    lengths, runs = np.array([(len(block.lines), block.runs) for block in executed]).T
    cycles = np.array([blocks.cycles(executed, core) for core in _CORES]).T
    loops = [number for number in np.argsort(-lengths * runs) if executed[number].loops]
    rows = []
    for number in loops[:_HOT_LOOPS]:
        step = int(executed[number].function.rpartition("_")[2])
        share = lengths[number] * runs[number] / (lengths @ runs)
        figures = (f"{figure:.1f}" for figure in cycles[number])
        rows.append([f"step {step}: {steps[step]}", f"{share:.1%}", lengths[number], *figures])
    totals = (f"{total / 1e6:.2f} M" for total in (lengths @ runs, *runs @ cycles))
    rows.append(["every block, times its runs", "100%", *totals])
    header = (f"{isa}: one turn of a hot loop", "share of instructions", "instructions")
    return table((*header, *(f"{core} cycles (modelled)" for core in _CORES)), rows)


if __name__ == "__main__":
    main()
