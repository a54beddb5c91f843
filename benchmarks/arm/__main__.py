"""Our ARM libraries beside LiteRT, in emulated instructions and modelled cycles.

    python -m benchmarks.arm [WIDTH | sample | MODEL.onnx]...

A width stands for an LDRNet with random weights. The output is Markdown, and no figure in it is a
phone's latency. Install qemu-user, and run benchmarks/arm/install.sh once.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
from numpy.typing import NDArray

from benchmarks import workload
from benchmarks.arm import cycles, mix, tools
from benchmarks.arm.traces import Recorder, Trace
from benchmarks.library import describe
from benchmarks.peers import checked_litert_model
from benchmarks.timing import table
from benchmarks.workload import Workload
from ldrdeploy.cli import options
from ldrdeploy.codegen.isa import AARCH64, ARMV7
from ldrdeploy.codegen.program import Program
from ldrdeploy.devices import qemu
from ldrdeploy.graph import Graph
from ldrdeploy.importer import ModelOptions


class Core(NamedTuple):
    title: str
    name: str
    """As LLVM spells it."""
    qemu_cpu: str
    """XNNPACK has kernels for the A53 and the A55, which it uses if QEMU reports those cores."""
    dispatch_width: int | None = None
    """The instructions that an out-of-order core dispatches in a cycle. None if it is in-order."""


CORES = {
    "a53": Core("Cortex-A53", "cortex-a53", "cortex-a53"),
    "a55": Core("Cortex-A55", "cortex-a55", "cortex-a55"),
    "n1": Core("Neoverse N1", "neoverse-n1", "neoverse-n1", 4),
    "v2": Core("Neoverse V2", "neoverse-v2", "max,sve=off,sme=off", 8),
}
_INSTRUCTIONS, _SLOTS = "instructions", "issue slots"
_BLOCKS, _WINDOWS = "llvm-mca, repeated blocks", "llvm-mca, windows in order"
_FIGURES = ("measure", "LiteRT, millions", "ours, millions", "times ours")


@click.command(help=__doc__)
@click.argument("models", nargs=-1)
@options.model
@click.option(
    "--core",
    "cores",
    type=click.Choice([*CORES, ARMV7.name]),
    multiple=True,
    default=[*CORES, ARMV7.name],
    help="A core to measure; may be repeated. The default is all of them.",
)
@click.option("--profile", is_flag=True, help="Also give each step's cycles and instructions.")
@click.option(
    "--assembly",
    type=click.IntRange(0),
    default=0,
    help="Also list this many of our blocks of code, the costliest first.",
)
@click.option("--peers/--no-peers", default=True, help="Whether to measure LiteRT.")
@click.option(
    "--tflite",
    type=click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path),
    help="A file for LiteRT to run, in place of the one that is written from the model.",
)
def main(
    models: tuple[str, ...],
    model_options: ModelOptions,
    cores: tuple[str, ...],
    profile: bool,
    assembly: int,
    peers: bool,
    tflite: Path | None,
) -> None:
    if not tools.SYSTEM.exists():
        script = Path(__file__).with_name("install.sh")
        raise click.ClickException(f"QEMU, LLVM and LiteRT for arm64 are missing: bash {script}")
    if ARMV7.name in cores and not qemu.emulator(ARMV7.name):
        raise click.ClickException("qemu-arm is missing; install qemu-user.")
    if tflite and len(models) > 1:
        raise click.UsageError("--tflite stands for one model, but several are given.")

    summary, arm64_cores = [], [CORES[name] for name in cores if name in CORES]
    for work in workload.each(models, model_options):
        print(f"## {work.title}\n", flush=True)
        graph, rows = work.quantized(), []
        if arm64_cores:
            peer = (tflite or _litert_file(work)) if peers else None
            rows += _arm64(work, graph, arm64_cores, peer, profile, assembly)
        if ARMV7.name in cores:
            rows.append(_armv7(work, graph, profile))
        summary += ([work.title, *row] for row in rows)
    print(f"## Summary\n\n{table(('model', 'core', *_FIGURES), summary)}")


def _litert_file(work: Workload) -> Path | None:
    try:
        model = checked_litert_model(work.for_peers)
    except (NotImplementedError, RuntimeError) as error:
        print(f"LiteRT is not measured: {error}\n")
        return None
    (path := work.folder / "peer.tflite").write_bytes(model)
    return path


def _arm64(
    work: Workload,
    graph: Graph,
    cores: Sequence[Core],
    peer: Path | None,
    profile: bool,
    assembly: int,
) -> Iterator[list[str]]:
    """Print the tables of one model, and yield each core's row of the summary."""
    library, recorder = work.library(graph, AARCH64.name), Recorder(work.folder)
    figures, mixes = [], {}
    for core in cores:
        (whole, *steps), printed = recorder.record(core.qemu_cpu, library)
        instruction_set, workspace_bytes = printed.split()
        title, ours, theirs = f"{core.title}, {instruction_set}", _measures(whole, core), {}
        if peer:
            (trace,), _ = recorder.record(core.qemu_cpu, tools.LITERT, peer)
            theirs = _measures(trace, core)
        rows = {name: [title, name, *_compare(theirs.get(name), ours[name])] for name in ours}
        if not core.dispatch_width:  # Here llvm-mca is wrong about LiteRT, but shows our stalls.
            rows[_BLOCKS][2:] = _compare(None, ours[_BLOCKS])
        yield rows[cautious_measure(core, theirs, ours)]
        figures += rows.values()
        mixes[instruction_set] = map(_millions, whole.total(mix.count_kinds))
        if profile:
            print(f"### Steps on {title}\n\n{_profile(graph, steps, core)}", flush=True)
        if assembly:
            print(f"### Code on {title}\n\n{_assembly(steps, core, assembly)}", flush=True)
    print(table(("core", *_FIGURES), figures))
    header = ("our instructions, millions", *mix.KINDS)
    print(table(header, ([name, *counts] for name, counts in mixes.items())))
    sizes = f"{library.stat().st_size:,} bytes, and its workspace {int(workspace_bytes):,}"
    print(f"The arm64 library has {sizes}.\n", flush=True)


def _measures(trace: Trace, core: Core) -> dict[str, float]:
    figures = {_INSTRUCTIONS: float(trace.instructions)}
    figures[_BLOCKS] = trace.runs @ cycles.repeated_blocks(trace.blocks, core.name)
    if core.dispatch_width:
        figures[_WINDOWS] = cycles.windows_in_order(trace, core.name, core.dispatch_width)
    else:
        figures[_SLOTS] = float(trace.total(partial(cycles.issue_slots, core=core.name)))
    return figures


def cautious_measure(core: Core, theirs: dict[str, float], ours: dict[str, float]) -> str:
    """Of the models of cycles that suit `core`, the one by which we lead least."""
    if not core.dispatch_width:
        return _SLOTS
    return min(_BLOCKS, _WINDOWS, key=lambda name: theirs[name] / ours[name]) if theirs else _BLOCKS


def _block_cycles(trace: Trace, core: Core) -> NDArray[np.float64]:
    """The cycles of one run of each block, by the model that suits `core`."""
    if core.dispatch_width:
        return cycles.repeated_blocks(trace.blocks, core.name)
    return np.array([cycles.issue_slots(block, core.name) for block in trace.blocks])


def _profile(graph: Graph, steps: Sequence[Trace], core: Core) -> str:
    costs = [step.runs @ _block_cycles(step, core) for step in steps]
    rows = []
    for number, planned in enumerate(Program(graph, AARCH64).fused_kernels):
        step, cost = steps[number], costs[number]
        work = sum(node.multiply_adds for node in planned.nodes)
        counts = (f"{n / 1e3:.0f}" for n in (cost, step.instructions, *step.total(mix.count_kinds)))
        shares = f"{cost / sum(costs):.1%}", f"{work / cost:.1f}"
        rows.append([number, describe(planned), *shares, *counts])
    header = ("step", "layers", "share of cycles", "multiply-adds a cycle", "cycles, thousands")
    return table((*header, "instructions, thousands", *mix.KINDS), rows)


def _assembly(steps: Sequence[Trace], core: Core, count: int) -> str:
    blocks = [
        (runs * cost, number, runs, cost, block)
        for number, step in enumerate(steps)
        for block, runs, cost in zip(step.blocks, step.runs, _block_cycles(step, core), strict=True)
    ]
    return "\n".join(
        f"Step {number} runs these {len(block)} instructions {runs} times, in {cost:.1f} cycles "
        "each time.\n\n```\n" + "\n".join(block) + "\n```\n"
        for _, number, runs, cost, block in sorted(blocks, reverse=True)[:count]
    )


def _armv7(work: Workload, graph: Graph, profile: bool) -> list[str]:
    """Instructions alone, since LiteRT has no wheel for armv7 to compare cycles with."""
    library = work.library(graph, ARMV7.name)
    count = qemu.count_instructions(library, work.calibration[0], work.output_shapes)
    if profile:
        steps = zip(Program(graph, ARMV7).fused_kernels, count.steps, strict=True)
        rows = ([n, describe(step), f"{own[1] / 1e3:.0f}"] for n, (step, own) in enumerate(steps))
        print(f"### Steps on armv7\n\n{table(('step', 'layers', 'instructions, thousands'), rows)}")
    return [ARMV7.name, _INSTRUCTIONS, *_compare(None, count.total)]


def _compare(theirs: float | None, ours: float) -> list[str]:
    if theirs is None:
        return ["", _millions(ours), ""]
    return [_millions(theirs), _millions(ours), f"{theirs / ours:.2f}"]


def _millions(count: float) -> str:
    return f"{count / 1e6:.2f}"


if __name__ == "__main__":
    main()
