"""`ldrdeploy evaluate`."""

from pathlib import Path
from typing import Any

import click

from ldrdeploy.cli import options
from ldrdeploy.cli.output import print_json
from ldrdeploy.cli.values import EXISTING


@click.command("evaluate")
@click.argument("model", metavar="MODEL_OR_RELEASE", type=EXISTING)
@options.config
@options.data
@options.no_labels
@options.labels_by_position
@options.targets
@options.model
@options.resize
@options.limits("jaccard_threshold")
@options.csv
@options.no_cache
@options.as_json
def command(model: Path, as_json: bool, **flags: Any) -> None:
    """Score a model, or a release's artifacts, without gating them."""
    from ldrdeploy.pipeline.evaluate import evaluate
    from ldrdeploy.report.accuracy import print_accuracy
    from ldrdeploy.report.terminal import print_notes

    options.refuse_changes(model, flags["model_options"])
    scores = evaluate(model, **flags)
    if as_json:
        print_json(scores)
    else:
        print_accuracy(scores.accuracy, scores.refinements, by_class=True)
        print_notes(scores.notes)
