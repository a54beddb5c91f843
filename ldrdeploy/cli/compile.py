"""`ldrdeploy compile`."""

from pathlib import Path
from typing import Any

import click

from ldrdeploy.cli import options
from ldrdeploy.cli.output import print_release
from ldrdeploy.cli.values import EXISTING


@click.command("compile")
@click.argument("calibrated", type=EXISTING)
@options.config
@options.targets
@options.out("compiled")
@options.repackaging
@options.no_refine
@options.keep_intermediates
@options.no_cache
@options.as_json
def command(
    calibrated: Path, out: Path, as_json: bool, changes: dict[str, Any], **flags: Any
) -> None:
    """Build artifacts from what `calibrate` or `release` wrote.

    Targets and packaging flags that are not given stay as they were there.
    """
    from ldrdeploy.pipeline.stages import compile_saved

    print_release(compile_saved(calibrated, out, **flags, **changes), out, as_json)
