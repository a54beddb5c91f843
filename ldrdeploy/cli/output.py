"""How a command that reports ends."""

import json
from typing import TYPE_CHECKING, Any, NoReturn

import click

if TYPE_CHECKING:
    from ldrdeploy.gates.verdict import Verdict


def print_json(value: Any) -> None:
    """Print plain data, dataclasses or pydantic models. NaN, which JSON lacks, becomes null."""
    from pydantic_core import to_json

    click.echo(json.dumps(json.loads(to_json(value, inf_nan_mode="null")), indent=2))


def exit_with(verdict: "Verdict") -> NoReturn:
    click.get_current_context().exit(verdict.status.exit_status)
