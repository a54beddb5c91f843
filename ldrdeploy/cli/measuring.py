"""What `bench` and `gate` share."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import click

from ldrdeploy.cli.output import exit_with, print_json
from ldrdeploy.cli.values import NEW_PATH

if TYPE_CHECKING:
    from ldrdeploy.data import Dataset
    from ldrdeploy.devices.contract import Access
    from ldrdeploy.measure.job import Request

out = click.option(
    "--out", type=NEW_PATH, help="The folder for the results.  [default: a new one in results/]"
)


def read_data(data: Path | None, no_labels: bool) -> "Dataset | None":
    if data is None:
        return None
    from ldrdeploy.data import load_dataset

    return load_dataset(data, labelled=not no_labels)


def measure_and_report(
    request: "Request", devices: Sequence[str], access: "Access", out: Path | None, as_json: bool
) -> NoReturn:
    from ldrdeploy.pipeline.results import measure_into
    from ldrdeploy.report.results import print_results

    results, folder = measure_into(out, request, devices, access)
    if as_json:
        print_json(results)
    else:
        print_results([results], results.verdict, f"Results are in {folder}")
    exit_with(results.verdict)
