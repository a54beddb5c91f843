"""The `openvino` artifact beside what the public quantizers give OpenVINO, on one thread.

    python -m benchmarks.openvino_latency [WIDTH | sample | MODEL.onnx]...

A width stands for an LDRNet with random weights. The output is Markdown.
"""

import click

from benchmarks import peers, workload
from benchmarks.timing import OURS, interleave
from ldrdeploy.cli import options
from ldrdeploy.importer import ModelOptions


@click.command(help=__doc__)
@click.argument("models", nargs=-1)
@options.model
@click.option("--rounds", type=click.IntRange(1), default=30, show_default=True)
def main(models: tuple[str, ...], model_options: ModelOptions, rounds: int) -> None:
    for work in workload.each(models, model_options):
        ours = peers.openvino.load(work.openvino_artifact(), lambda rgb: rgb[None])
        error = work.error(ours.infer)
        field = peers.load_all(work.for_peers, "OpenVINO")
        times = interleave({OURS: ours.run, **field.calls}, rounds)
        print(f"## {work.title}\n\n{field.report(times, error)}", flush=True)


if __name__ == "__main__":
    main()
