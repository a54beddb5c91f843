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
    from ldrdeploy.measure.plan import Plan

out = click.option(
    "--out", type=NEW_PATH, help="The folder for the results.  [default: a new one in results/]"
)


def read_data(data: Path | None, no_labels: bool) -> "Dataset | None":
    if data is None:
        return None
    from ldrdeploy.data import load_dataset

    return load_dataset(data, labelled=not no_labels)


def measure_and_report(
    plan: "Plan", devices: Sequence[str], access: "Access", out: Path | None, as_json: bool
) -> NoReturn:
    from ldrdeploy.core.files import write_files
    from ldrdeploy.core.text import encodable
    from ldrdeploy.measure import lab, storage
    from ldrdeploy.records.verdict import Verdict
    from ldrdeploy.report.results import print_results, reports

    folder = storage.prepare_folder(out, plan.command)
    try:
        results = lab.measure(plan, devices, access)
    except lab.Interrupted as interruption:
        results = interruption.results
    if kept := storage.keep_failure(folder):
        caveat = f"An earlier run into this folder failed. Its results are kept in {kept.name}."
        results.verdict += Verdict(caveats=(caveat,))
    results = encodable(results)
    write_files(folder, {storage.RESULTS: results.model_dump_json() + "\n"})
    write_files(folder, reports([results], results.verdict))
    if as_json:
        print_json(results)
    else:
        print_results([results], results.verdict, f"Results are in {folder}")
    exit_with(results.verdict)
