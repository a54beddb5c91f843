"""`ldrdeploy sample`."""

import shlex
from pathlib import Path

import click

from ldrdeploy.core.text import printable


@click.command("sample")
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
def command(folder: Path) -> None:
    """Write the sample's model, frames, labels and ldrdeploy.toml."""
    from ldrdeploy.sample import write_sample

    write_sample(folder)
    click.echo(f"Next: cd {printable(shlex.quote(str(folder)))} && ldrdeploy release")
