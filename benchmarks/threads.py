"""ldrnet_run_threads on two threads, beside ldrnet_run on one.

    python -m benchmarks.threads [WIDTH | sample | MODEL.onnx]...

A width stands for an LDRNet with random weights. It needs two idle cores. The output is Markdown.
"""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import click
import numpy as np

from benchmarks import workload
from benchmarks.library import Library
from benchmarks.timing import Times, interleave, median, ratio, table
from ldrdeploy.cli import options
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
        calls = {threads: library.call(threads) for threads in (1, 2)}
        timed = {"back to back": interleave(calls, rounds), "30 a second": paced(calls, rounds)}
        if hasattr(os, "sched_setaffinity"):
            with one_core(library.runner.function("stop_threads", None)):
                timed["back to back, on one core"] = interleave(calls, rounds)
        name = f"{work.title}, {library.runner.instruction_set}"
        for pace, times in timed.items():
            one, two = times[1], times[2]
            best = f"{one.min() / two.min():.2f}"
            rows.append((name, pace, median(one), median(two), ratio(one, two), best))
    header = ("model", "calls", "one thread, µs", "two, µs", "speed-up", "of the fastest rounds")
    print(table(header, rows))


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
