"""The `openvino` artifact beside what the public quantizers give OpenVINO, on one thread.

    python -m benchmarks.openvino_latency [WIDTH | sample | MODEL.onnx]...

A width stands for an LDRNet with random weights. The output is Markdown.
"""

import click

from benchmarks import older_cpu, peers, workload
from benchmarks.timing import OURS, interleave, median, ratio, table
from ldrdeploy.cli import options
from ldrdeploy.importer import ModelOptions

_RIVALS = {
    "NNCF's default INT8": ("NNCF INT8, as exported",),
    "the fastest INT8": ("INT8",),
    "the fastest float": ("fp32", "default"),
}
"""The columns of the summary. Each is the fastest configuration with one of these in its name."""


@click.command(help=__doc__)
@click.argument("models", nargs=-1)
@options.model
@older_cpu.option
@click.option("--rounds", type=click.IntRange(1), default=30, show_default=True)
def main(
    models: tuple[str, ...], model_options: ModelOptions, instruction_set: str | None, rounds: int
) -> None:
    older_cpu.hold_to(instruction_set)
    summary = []
    for work in workload.each(models, model_options):
        ours = peers.openvino.load(work.openvino_artifact(), lambda rgb: rgb[None])
        error = work.error(ours.infer)
        older_cpu.check_held(ours.run)
        field = peers.load_all(work.for_peers, "OpenVINO")
        times = interleave({OURS: ours.run, **field.calls}, rounds)
        print(f"## {work.title}\n\n{field.report(times, error)}", flush=True)

        row = [work.title, instruction_set or "this host's best", median(times[OURS])]
        for words in _RIVALS.values():
            names = [name for name in field.ranked(times) if any(word in name for word in words)]
            row.append(ratio(times[names[0]], times[OURS]) if names else "not timed")
        summary.append(row)
    header = ("model", "instruction set", "ours, µs", *(f"{name}, times ours" for name in _RIVALS))
    print(f"## Summary\n\n{table(header, summary)}")


if __name__ == "__main__":
    main()
