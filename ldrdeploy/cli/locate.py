"""`ldrdeploy locate`"""

import json
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from ldrdeploy.cli import options, streams
from ldrdeploy.cli.values import EXISTING, Limit, Size
from ldrdeploy.core.errors import DataError
from ldrdeploy.core.text import encodable, printable

if TYPE_CHECKING:
    from ldrdeploy.importer.options import ModelOptions

_FOLDER = click.Path(file_okay=False, path_type=Path)


def _guide(ctx: click.Context, parameter: click.Parameter, text: str | None) -> list[float] | None:
    if text is None:
        return None
    words = text.replace(",", " ").split()
    if len(words) != 8:
        raise click.BadParameter("it takes 8 numbers: x and y of tl, bl, br and tr")
    return [Limit().convert(word, parameter, ctx) for word in words]


@click.command("locate")
@click.argument("subject", metavar="MODEL_OR_RELEASE", type=EXISTING)
@click.argument("inputs", metavar="IMAGE_OR_VIDEO...", type=EXISTING, nargs=-1, required=True)
@click.option("--overlays", type=_FOLDER, help="Write each frame here, with its document drawn.")
@click.option("--crops", type=_FOLDER, help="Write each document here, flat and upright.")
@click.option("--crop-size", type=Size(), metavar="WxH", help="[default: the document's own]")
@click.option(
    "--rotation",
    type=click.Choice([0, 90, 180, 270]),
    default=0,
    help="The clockwise turn that makes the frames upright, beyond what their files say.",
)
@click.option("--every", type=click.IntRange(1), default=1, help="Take every Nth frame of a video.")
@click.option("--guide", callback=_guide, metavar="X,Y,...", help="Four corners to measure to.")
@click.option("--track", is_flag=True, help="Smooth each video's corners, and say when steady.")
@options.no_refine
@click.option("--json", is_flag=True, expose_value=False, help="Has no effect: it always is.")
@options.targets
@options.model
@options.resize
@options.config
def command(
    subject: Path,
    inputs: tuple[Path, ...],
    targets: tuple[str, ...],
    model_options: "ModelOptions",
    resize: str | None,
    no_refine: bool,
    **choices: Any,
) -> None:
    """Find the document in images, folders and videos.

    Prints a line of JSON for each frame. A release runs its fastest artifact among --target.
    """
    from ldrdeploy.locate import load
    from ldrdeploy.locate.batch import Batch, list_inputs

    files = list_inputs(inputs)
    # A release has its model flags built in: those of ldrdeploy.toml are for making it.
    source = click.get_current_context().get_parameter_source
    typed = any(
        source(name) == ParameterSource.COMMANDLINE for name in [*vars(model_options), "resize"]
    )
    flags: dict[str, Any] = {"options": model_options, "resize": resize}
    if subject.is_dir() and not typed:
        flags = {}
    with warnings.catch_warnings(record=True) as caught:
        locator = load(subject, targets, refine=False if no_refine else None, **flags)
    for warning in caught:
        streams.print_error(printable(f"Warning: {warning.message}"))
    failures = []
    batch = Batch(locator, **choices)
    for record in batch.run(files):
        click.echo(json.dumps(encodable(record)))
        if "error" in record:
            failures.append(printable(record["error"]))
        if streams.reader_has_left() and not (batch.overlays or batch.crops):
            break
    if failures:
        raise DataError("\n".join(failures))
