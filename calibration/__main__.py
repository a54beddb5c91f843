"""python -m calibration OUT.onnx"""

from pathlib import Path
from pickle import UnpicklingError

import click

from ldrdeploy.core.errors import InputError, LdrdeployError

try:
    import torch
    from huggingface_hub import hf_hub_download
except ModuleNotFoundError as error:
    raise SystemExit(f"Training needs {error.name}: pip install '.[train]'") from error

from calibration.export import export
from calibration.network import IMAGENET_MODEL, Design, LDRNet
from calibration.training import Schedule, train
from calibration.views import Views, labelled
from ldrdeploy.data import load_dataset

_POSITIVE = click.FloatRange(0, min_open=True)
_EXISTING = click.Path(exists=True, path_type=Path)


@click.command(context_settings={"show_default": True})
@click.argument("out", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--data", type=_EXISTING, help="Labelled frames. Default: generated scenes.")
@click.option("--width", default=0.35, type=_POSITIVE, help="MobileNetV2's width.")
@click.option("--fusion", is_flag=True, help="Add four earlier maps to the pooled features.")
@click.option("--turns", is_flag=True, help="Let a head of its own say which way is up.")
@click.option("--points", default=100, type=click.IntRange(4), help="Corners and edge points.")
@click.option("--size", default=(224, 224), type=(click.IntRange(32),) * 2, help="Width, height.")
@click.option("--minutes", default=20.0, type=_POSITIVE, help="How long to train.")
@click.option("--batch", default=256 if torch.cuda.is_available() else 48, type=click.IntRange(2))
@click.option("--rate", default=1.0, type=_POSITIVE, help="A factor on the learning rates.")
@click.option("--seed", default=0, type=click.IntRange(0))
@click.option(
    "--start",
    default="imagenet",
    help=f"'imagenet' (downloads {IMAGENET_MODEL}), 'random', or an earlier run's .pt file.",
)
def main(
    out: Path,
    data: Path | None,
    width: float,
    fusion: bool,
    turns: bool,
    points: int,
    size: tuple[int, int],
    minutes: float,
    batch: int,
    rate: float,
    seed: int,
    start: str,
) -> None:
    """Train an LDRNet. Writes the ONNX file OUT, and beside it a .pt file to go on from."""
    if points % 4:
        raise click.UsageError(f"--points {points} cannot be shared equally between four edges.")
    checkpoint = _checkpoint_beside(out)
    examples = labelled(load_dataset(data), size) if data else None
    classes = 1 + max(kind for _, _, kind in examples) if examples else 2
    torch.manual_seed(seed)
    network = LDRNet(Design(width, points, classes, fusion, turns))
    _initialise(network, start)

    def report(line: str) -> None:
        click.echo(line)
        torch.save(network.state_dict(), checkpoint)

    schedule = Schedule(size, minutes, rate, fresh=start in ("imagenet", "random"))
    train(network, Views(examples, batch, seed), schedule, report)
    report(f"Writing {out}")
    origin = "labelled frames" if data else "generated scenes"
    export(network, size, out, f"LDRNet of width {width} on RGB / 255, trained on {origin}.")


def _checkpoint_beside(out: Path) -> Path:
    if out.suffix != ".onnx":
        raise InputError(f"{out} should end in .onnx.")
    if not out.parent.is_dir():
        raise InputError(f"{out.parent} is not a folder.")
    for path in (out, out.with_suffix(".pt")):
        if path.exists():
            raise InputError(f"{path} exists. Move it away, or choose another name.")
    return out.with_suffix(".pt")


def _initialise(network: LDRNet, start: str) -> None:
    try:
        if start == "imagenet":
            network.start_from_imagenet(Path(hf_hub_download(IMAGENET_MODEL, "model.safetensors")))
        elif start != "random":
            network.load_state_dict(torch.load(start, "cpu"))
    except (OSError, RuntimeError, UnpicklingError) as error:
        cause = " ".join(str(error).split())[:240]
        raise InputError(
            f"--start {start} gave no weights for {network.design}: {cause}"
        ) from error


if __name__ == "__main__":
    try:
        main()
    except LdrdeployError as error:
        click.echo(f"Error: {error}", err=True)
        raise SystemExit(error.exit_status) from error
