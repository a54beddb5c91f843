"""`ldrdeploy verify`."""

from pathlib import Path

import click

from ldrdeploy.cli import options
from ldrdeploy.cli.output import exit_with, print_json
from ldrdeploy.cli.values import EXISTING, EXISTING_FOLDER


@click.command("verify")
@click.argument("release", type=EXISTING_FOLDER)
@options.config
@click.option("--require-device", is_flag=True, help="Fail on a target that no device has run.")
@click.option(
    "--results",
    type=EXISTING,
    multiple=True,
    help="What a later `gate` wrote of this release; repeat it for more.",
)
@options.as_json
def command(release: Path, require_device: bool, results: tuple[Path, ...], as_json: bool) -> None:
    """Check that RELEASE is unchanged, passed its gates, and is sound inside."""
    from ldrdeploy.pipeline.verify import verify
    from ldrdeploy.report.terminal import print_verdict

    verdict = verify(release, require_device, results)
    if as_json:
        print_json(verdict)
    else:
        print_verdict(verdict, str(release))
    exit_with(verdict)
