"""`ldrdeploy optimize`."""

from pathlib import Path
from typing import Any

import click

from ldrdeploy.cli import options
from ldrdeploy.cli.output import print_release
from ldrdeploy.cli.values import EXISTING


@click.command("optimize")
@click.argument("model", type=EXISTING)
@options.config
@options.out("optimized")
@options.model
@options.as_json
def command(model: Path, out: Path, as_json: bool, **flags: Any) -> None:
    """Simplify and prune MODEL, and fold its normalisation in."""
    from ldrdeploy.pipeline.stages import optimize

    print_release(optimize(model, out, **flags), out, as_json)
