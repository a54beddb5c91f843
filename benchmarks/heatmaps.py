"""A corner-heatmap model, decoding included, beside peers that only compute its heatmaps.

    python -m benchmarks.heatmaps heatmaps.onnx

A missing file is trained and written first, in about three minutes; that needs the `train` extra.
The goals are 1.5 times the fastest peer's speed, with at most 5% of the multiply-adds in float.
"""

from pathlib import Path

import click

from benchmarks import latency


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("model", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--scenes", type=click.IntRange(1), default=3000, help="Scenes to train on.")
@click.option("--steps", type=click.IntRange(20), default=5000, help="Batches to train on.")
@click.option("--rounds", type=click.IntRange(1), default=30, help="Rounds of timing.")
def main(model: Path, scenes: int, steps: int, rounds: int) -> None:
    if not model.exists():
        from benchmarks.heatmap_model import train

        train(model, scenes, steps)
    latency.main([str(model), "--rounds", str(rounds), "--frames", "256", "--profile"])


if __name__ == "__main__":
    main()
