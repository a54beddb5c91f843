"""A localizer with a transformer head, beside OpenVINO, ONNX Runtime, LiteRT and ncnn.

    python -m benchmarks.attention attention.onnx

If the file does not exist, the model is trained first, which needs the `train` extra and about
three minutes. The goal is to be no slower than the fastest peer. The output is Markdown.
"""

from functools import partial
from pathlib import Path

import click

from benchmarks import latency


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("model", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--scenes", type=click.IntRange(32), default=12000, help="Scenes to train on.")
@click.option("--steps", type=click.IntRange(20), default=5000, help="Batches to train on.")
@click.option("--rounds", type=click.IntRange(1), default=30, help="Rounds of timing.")
def main(model: Path, scenes: int, steps: int, rounds: int) -> None:
    if not model.exists():
        from benchmarks.attention_model import train

        train(model, scenes, steps, partial(click.echo, err=True))
    latency.main([str(model), "--rounds", str(rounds), "--frames", "256", "--profile"])


if __name__ == "__main__":
    main()
