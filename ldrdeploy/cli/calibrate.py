"""`ldrdeploy calibrate`."""

from pathlib import Path
from typing import Any

import click

from ldrdeploy.cli import options
from ldrdeploy.cli.output import print_release
from ldrdeploy.cli.values import EXISTING


@click.command("calibrate")
@click.argument("model", type=EXISTING)
@options.config
@options.calibration
@options.data
@options.no_labels
@options.targets
@options.out("calibrated")
@options.model
@options.resize
@options.precision
@options.limits("max_drop")
@options.packaging
@options.no_cache
@options.as_json
def command(model: Path, out: Path, as_json: bool, **flags: Any) -> None:
    """Quantize MODEL, an ONNX file or what `optimize` wrote."""
    from ldrdeploy.pipeline.stages import calibrate

    options.refuse_changes(model, flags["model_options"])
    print_release(calibrate(model, out, **flags), out, as_json)
