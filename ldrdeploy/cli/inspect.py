"""`ldrdeploy inspect`."""

from pathlib import Path
from typing import Any

import click

from ldrdeploy.cli import options
from ldrdeploy.cli.output import print_json
from ldrdeploy.cli.values import EXISTING
from ldrdeploy.core.text import encodable
from ldrdeploy.targets import TARGETS, get_target


@click.command("inspect")
@click.argument("model", type=EXISTING)
@options.config
@options.model
@options.as_json
def command(model: Path, model_options: Any, as_json: bool) -> None:
    """Say what MODEL is, what pruning removes, and which targets take it."""
    from ldrdeploy.importer import import_model
    from ldrdeploy.report.terminal import print_facts

    imported = import_model(model, model_options)
    faults = {name: get_target(name).unsupported(imported.graph) for name in TARGETS}
    if as_json:
        print_json(encodable({**vars(imported.summary), "unsupported": faults}))
    else:
        support = [(name, " ".join(found) or "supported") for name, found in faults.items()]
        print_facts([*imported.summary.rows(), *support])
