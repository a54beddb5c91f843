"""ldrnet_run_threads on two threads, beside the same call on one.

    python -m benchmarks.threads [WIDTH | sample | MODEL.onnx]...

A width stands for an LDRNet with random weights. It needs two idle cores. The output is Markdown.
"""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from ctypes import c_int, c_void_p
from functools import partial

import click
import numpy as np
from numpy.typing import NDArray

from benchmarks import workload
from benchmarks.library import Library
from benchmarks.timing import Times, interleave, median, ratio, table
from ldrdeploy.cli import options
from ldrdeploy.codegen.library.runner import LibraryRunner
from ldrdeploy.importer import ModelOptions

Calls = Mapping[int, Callable[[], object]]
"""One inference, by the number of threads."""

FRAME_SECONDS = 1 / 30


@click.command(help=__doc__)
@click.argument("models", nargs=-1)
@options.model
@click.option("--rounds", type=click.IntRange(1), default=128, show_default=True)
@click.option("--instruction-set", help="Time this one, in place of the fastest.")
def main(
    models: tuple[str, ...], model_options: ModelOptions, rounds: int, instruction_set: str | None
) -> None:
    rows = []
    for work in workload.each(models, model_options):
        library = Library(work, instruction_set)
        runner = LibraryRunner(library.path, threads=2)
        calls = {threads: bind(runner, work.calibration[0], threads) for threads in (1, 2)}
        timed = {"back to back": interleave(calls, rounds), "30 a second": paced(calls, rounds)}
        if hasattr(os, "sched_setaffinity"):
            with one_core(runner.function("stop_threads", None)):
                timed["back to back, on one core"] = interleave(calls, rounds)
        name = f"{work.title}, {runner.instruction_set}"
        for pace, times in timed.items():
            one, two = times[1], times[2]
            best = f"{one.min() / two.min():.2f}"
            rows.append((name, pace, median(one), median(two), ratio(one, two), best))
    header = ("model", "calls", "one thread, µs", "two, µs", "speed-up", "of the fastest rounds")
    print(table(header, rows))


def bind(runner: LibraryRunner, rgb: NDArray[np.uint8], threads: int) -> Callable[[], object]:
    """Both counts get the same workspace, since where it lies changes the time by a few percent."""
    outputs = [np.empty(shape, np.float32) for shape in runner.shapes.values()]
    pointers = [array.ctypes.data_as(c_void_p) for array in (np.ascontiguousarray(rgb), *outputs)]
    pointers += [c_void_p()] * (list(runner.shapes) == ["corners"])
    name = "run_mask_threads" if "mask" in runner.shapes else "run_threads"
    function = runner.function(name, c_int, *[c_void_p] * (len(pointers) + 1), c_int)
    call = partial(function, *pointers, runner.workspace, threads)
    assert call() == 0
    return call


def paced(calls: Calls, rounds: int) -> dict[int, Times]:
    """Each call comes after a camera's pause, in which the other thread has gone to sleep."""
    times = {threads: np.empty(rounds) for threads in calls}
    for number in range(rounds):
        for threads, call in calls.items():
            time.sleep(FRAME_SECONDS)
            began = time.perf_counter()
            call()
            times[threads][number] = 1e6 * (time.perf_counter() - began)
    return times


@contextmanager
def one_core(stop_threads: Callable[[], object]) -> Iterator[None]:
    """The worst case for a second thread. The old one is ended, since it kept its own cores."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    stop_threads()
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


if __name__ == "__main__":
    main()
