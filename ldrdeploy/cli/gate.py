from dataclasses import fields, replace
from pathlib import Path
from typing import Any, NoReturn

import click
from click.core import ParameterSource

from ldrdeploy.cli import measuring, options
from ldrdeploy.cli.access import access
from ldrdeploy.cli.output import exit_with, print_json
from ldrdeploy.cli.values import EXISTING
from ldrdeploy.records.limits import Limits, lacks


@click.command("gate")
@click.argument("paths", metavar="RELEASE | RESULTS...", type=EXISTING, nargs=-1, required=True)
@options.baseline
@options.devices
@options.targets
@options.data
@options.no_labels
@click.option("--latency-only", is_flag=True, help="Gate without frames, and so without accuracy.")
@click.option("--results", "merge", is_flag=True, help="Give one verdict on stored RESULTS.")
@click.option(
    "--require",
    multiple=True,
    metavar="DEVICE",
    help="With --results, a device that has to be among them; repeat it for more.",
)
@options.limits()
@access
@measuring.out
@options.as_json
@options.config
def command(
    paths: tuple[Path, ...],
    baseline: Path | None,
    devices: tuple[str, ...],
    targets: tuple[str, ...],
    data: Path | None,
    no_labels: bool,
    latency_only: bool,
    merge: bool,
    require: tuple[str, ...],
    limits: Limits,
    **reporting: Any,
) -> None:
    """Gate a release's latency, accuracy and size on devices.

    Baseline and release take turns on each device, in fresh processes, until the interval decides.
    """
    if merge:
        if typed := _typed("baseline", "devices", "targets", "data", "no_labels", "latency_only"):
            raise click.UsageError(f"--results measures nothing, so it takes no {typed[0]}.")
        _merge(paths, require, limits, reporting["out"], reporting["as_json"])
    if len(paths) > 1 or _typed("require"):
        raise click.UsageError("Name one RELEASE, or merge stored results with --results.")
    if not devices:
        raise click.UsageError("Name a device with --device; `ldrdeploy devices` lists them.")
    if len(_typed("data", "latency_only")) == 2 or not (data or latency_only):
        raise click.UsageError("Give either frames, with --data, or --latency-only.")
    if latency_only and not _typed("data"):
        data = None
    ceilings = [limits.for_device(device).max_latency_ms for device in devices]
    if not data and not baseline and None in ceilings:
        raise click.UsageError(
            "--latency-only has nothing to gate without --baseline or --max-latency-ms."
        )
    limits = options.checkable(limits, lacks(data=data, labels=not no_labels, baseline=baseline))

    from ldrdeploy.measure.job import Request
    from ldrdeploy.records.release import Release

    releases = Release.open(paths[0]), Release.open_baseline(baseline) if baseline else None
    request = Request("gate", *releases, measuring.read_data(data, no_labels), limits, targets)
    measuring.measure_and_report(request, devices, **reporting)


def _merge(
    paths: tuple[Path, ...],
    required: tuple[str, ...],
    limits: Limits,
    out: Path | None,
    as_json: bool,
) -> NoReturn:
    from ldrdeploy.core.files import write_files
    from ldrdeploy.gates.results import judge
    from ldrdeploy.pipeline import results as stored
    from ldrdeploy.report.results import print_results, reports

    merged = stored.find_results(paths)
    for results in merged:
        if results.command == "gate":
            labels = results.reference and results.reference.labelled
            lacking = lacks(data=results.data, labels=labels, baseline=results.baseline)
            options.checkable(limits, lacking)
        results.limits = _overridden(results.limits, limits)
    verdict = judge(merged, required)
    if out:
        folder = stored.prepare_folder(out, "gate")
        stored.keep_failure(folder)
        write_files(folder, reports(merged, verdict))
    if as_json:
        print_json({"release": merged[0].release, "verdict": verdict})
    else:
        print_results(merged, verdict, merged[0].release.name)
    exit_with(verdict)


def _overridden(stored: Limits, given: Limits) -> Limits:
    """The limits that the results were measured under, overridden by any that are set now."""
    source = click.get_current_context().get_parameter_source
    names = [
        one.name
        for one in fields(Limits)
        if source(one.name) not in (None, ParameterSource.DEFAULT)
    ]
    typed = {name for name in names if source(name) == ParameterSource.COMMANDLINE}
    per_device = {
        device: {
            name: limit
            for name, limit in stored.per_device.get(device, {}).items()
            if name not in typed
        }
        | dict(given.per_device.get(device, {}))
        for device in {*stored.per_device, *given.per_device}
    }
    return replace(stored, **{name: getattr(given, name) for name in names}, per_device=per_device)


def _typed(*names: str) -> list[str]:
    """Return the flags of the named parameters that were typed on the command line."""
    ctx = click.get_current_context()
    return [
        parameter.opts[0]
        for parameter in ctx.command.params
        if parameter.name in names
        and ctx.get_parameter_source(parameter.name) == ParameterSource.COMMANDLINE
    ]
