"""Our library beside OpenVINO, ONNX Runtime, LiteRT and ncnn, on one thread of this machine.

    python -m benchmarks.latency [WIDTH | sample | MODEL.onnx]...

A width stands for an LDRNet with random weights. The output is Markdown.
"""

import math

import click
import numpy as np

from benchmarks import older_cpu, workload
from benchmarks.library import Library, describe
from benchmarks.peers import Field, load_all
from benchmarks.timing import OURS, in_order, interleave, median, ratio, table
from benchmarks.workload import Workload
from ldrdeploy.cli import options
from ldrdeploy.gates.accuracy import gate_artifact
from ldrdeploy.graph import ops
from ldrdeploy.importer import ModelOptions
from ldrdeploy.records.limits import Limits

_SUMMARY = ("model", "instruction set", "ours, µs", "fastest peer", "its µs", "times ours", "gate")
_DETAILS = (
    *("model", "share of peak", "gain of two threads", "loading to first result, ms"),
    *("multiply-adds in float", "drift, px", "drop"),
)


@click.command(help=__doc__)
@click.argument("models", nargs=-1)
@options.model
@older_cpu.option
@click.option("--rounds", type=click.IntRange(1), default=30, show_default=True)
@click.option(
    "--frames",
    type=click.IntRange(8),
    default=64,
    show_default=True,
    help="Generated frames to calibrate on, and as many others to score on.",
)
@click.option("--profile", is_flag=True, help="Also time each step of our library.")
@click.option("--peers/--no-peers", default=True, help="Whether to time the other runtimes.")
def main(
    models: tuple[str, ...],
    model_options: ModelOptions,
    instruction_set: str | None,
    rounds: int,
    frames: int,
    profile: bool,
    peers: bool,
) -> None:
    older_cpu.hold_to(instruction_set)
    summary, details = [], []
    for work in workload.each(models, model_options, frames):
        library = Library(work, instruction_set)
        older_cpu.check_held(library.call())
        print(f"## {work.title}, {library.runner.instruction_set}\n", flush=True)
        field = load_all(work.for_peers) if peers else Field()
        *speeds, share_of_peak = _race(work, library, field, rounds)
        *accuracy, verdict = _gate(work, library)
        summary.append([work.title, library.runner.instruction_set, *speeds, verdict])
        gain, start = _gain_of_two_threads(library, rounds), f"{library.first_result_ms():.2f}"
        details.append(
            [work.title, share_of_peak, gain, start, _share_in_float(library), *accuracy]
        )
        if profile:
            print(_profile(library, rounds), flush=True)
    print(f"## Summary\n\n{table(_SUMMARY, summary)}\n{table(_DETAILS, details)}")


def _race(work: Workload, library: Library, field: Field, rounds: int) -> list[str]:
    """Print every contender's time, and return the summary's times and our share of the peak."""
    times = interleave({OURS: library.call(), "peak": library.peak, **field.calls}, rounds)
    error = work.error(lambda rgb: library.runner(rgb).values())
    print(field.report(times, error), flush=True)
    fastest = field.row(field.ranked(times)[0], times) if field.calls else ["not timed", "", ""]
    share = library.share_of_peak(library.multiply_adds, times[OURS], times["peak"])
    return [median(times[OURS]), *fastest, share]


def _gain_of_two_threads(library: Library, rounds: int) -> str:
    times = interleave({threads: library.call(threads) for threads in (1, 2)}, rounds)
    return ratio(times[1], times[2])


def _share_in_float(library: Library) -> str:
    """Element-wise products count too, since decoding heatmaps consists of them."""
    graph, in_float, total = library.graph, 0, 0
    for node in graph.nodes:
        count = node.multiply_adds or math.prod(node.shape) * (node.op == ops.Binary("mul"))
        in_float, total = in_float + count * (not graph.is_integer(node)), total + count
    return f"{in_float / total:.2%}"


def _gate(work: Workload, library: Library) -> list[str]:
    record = work.accuracy(library.runner)
    drift = "" if record.drift_mean is None else f"{record.drift_mean:.3f}"
    return [drift, f"{record.drop:.4f}", gate_artifact(record, Limits()).status.word]


def _profile(library: Library, rounds: int) -> str:
    """Steps run in order, so that each finds the caches as a whole inference leaves them."""
    steps = library.program.fused_kernels
    # The step after the last is refused, which leaves the cost of the call.
    calls = [*map(library.step, range(len(steps) + 1)), library.peak]
    *times, call, peak = in_order(calls, rounds).T
    times = [(one - call).clip(0.01) for one in times]
    rows = []
    for number, (step, taken) in enumerate(zip(steps, times, strict=True)):
        count, share = sum(node.multiply_adds for node in step.nodes), np.median(taken / sum(times))
        of_peak = library.share_of_peak(count, taken, peak) if count else ""
        rows.append([number, describe(step), f"{np.median(taken):.1f}", f"{share:.1%}", of_peak])
    return table(("step", "layers", "µs", "share of time", "share of peak"), rows)


if __name__ == "__main__":
    main()
