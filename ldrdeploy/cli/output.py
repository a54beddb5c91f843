"""How a command that reports ends."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

from ldrdeploy.core.text import encodable

if TYPE_CHECKING:
    from ldrdeploy.records.release import Release
    from ldrdeploy.records.verdict import Verdict


def print_json(value: Any) -> None:
    """Print plain data, dataclasses or pydantic models. NaN, which JSON lacks, becomes null."""
    from pydantic_core import to_json

    click.echo(json.dumps(json.loads(to_json(encodable(value), inf_nan_mode="null")), indent=2))


def print_release(release: "Release", out: Path, as_json: bool) -> None:
    """Print a summary of `release`, and say so if it could not be put in `out`."""
    from ldrdeploy.core.progress import say
    from ldrdeploy.report.release import print_summary

    where = out
    if release.folder != out.resolve():
        where = release.folder
        say(f"{out} was left as it is, and this went to {where}.", "yellow")
    if as_json:
        manifest = release.manifest.model_dump(exclude={"calibration_keys"})
        print_json({"folder": str(where), **manifest})
    else:
        print_summary(release, str(where))


def exit_with(verdict: "Verdict") -> NoReturn:
    click.get_current_context().exit(verdict.status.exit_status)
