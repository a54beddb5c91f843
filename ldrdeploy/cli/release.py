"""`ldrdeploy release`."""

from pathlib import Path
from typing import Any

import click

from ldrdeploy.cli import options
from ldrdeploy.cli.access import access
from ldrdeploy.cli.output import exit_with, print_release
from ldrdeploy.cli.values import EXISTING
from ldrdeploy.records.limits import lacks


@click.command("release")
@click.argument("model", type=EXISTING, required=False)
@options.config
@click.option("--sample", is_flag=True, is_eager=True, help="Use the embedded model and frames.")
@options.data
@options.calibration
@options.targets
@options.devices
@options.baseline
@options.out("release")
@options.model
@options.resize
@options.no_labels
@options.labels_by_position
@options.precision
@options.limits()
@options.packaging
@access
@options.csv
@options.no_refine
@options.keep_intermediates
@options.no_cache
@options.as_json
def command(model: Path | None, sample: bool, out: Path, as_json: bool, **flags: Any) -> None:
    """Compile MODEL for each target, gate the artifacts, and write a report."""
    if sample and (model or flags["data"] or flags["calibration"]):
        raise click.UsageError("--sample brings its own MODEL, --data and --calibration.")
    if not (sample or model):
        raise click.UsageError("Name an ONNX file as MODEL, or try --sample.")
    lacking = lacks(
        labels=not flags["no_labels"], baseline=flags["baseline"], device=flags["devices"]
    )
    flags["limits"] = options.checkable(flags["limits"], lacking)
    from ldrdeploy.pipeline.release import release, release_sample

    written = release(model, out, **flags) if model else release_sample(out, **flags)
    print_release(written, out, as_json)
    exit_with(written.manifest.verdict)
