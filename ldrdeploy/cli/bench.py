from pathlib import Path
from typing import Any

import click

from ldrdeploy.cli import measuring, options
from ldrdeploy.cli.access import access
from ldrdeploy.cli.values import EXISTING_FOLDER, Limit
from ldrdeploy.records.limits import FIGURE_LIMITS, Limits, lacks

MODES = ("burst", "paced", "sustained")


def _instruction_set(ctx: click.Context, parameter: click.Parameter, name: str | None) -> Any:
    if name is None:
        return None
    from ldrdeploy.codegen.isa import ARCHITECTURES

    known = [isa.name for one in ARCHITECTURES.values() for isa in one.instruction_sets]
    return click.Choice(known, case_sensitive=False).convert(name, parameter, ctx)


@click.command("bench")
@click.argument("release", type=EXISTING_FOLDER)
@options.devices
@options.targets
@options.data
@options.no_labels
@click.option(
    "--mode",
    "modes",
    type=click.Choice([*MODES, "all"], case_sensitive=False),
    multiple=True,
    default=["burst"],
    show_default=True,
    help="paced runs 30 frames a second; sustained runs without rest. Repeat it for more.",
)
@click.option(
    "--sustained-seconds",
    type=Limit(0.1),
    default=60,
    show_default=True,
    help="A sustained run's length.",
)
@click.option(
    "--threads", type=click.IntRange(1, 64), default=1, show_default=True, help="Of a CPU."
)
@click.option(
    "--instruction-set",
    callback=_instruction_set,
    metavar="NAME",
    help="Hold the android and linux libraries to one, such as avx2, neon or dotprod.",
)
@options.limits("max_drop", "min_jaccard", "jaccard_threshold", *FIGURE_LIMITS)
@access
@measuring.out
@options.as_json
@options.config
def command(
    release: Path,
    devices: tuple[str, ...],
    targets: tuple[str, ...],
    data: Path | None,
    no_labels: bool,
    modes: tuple[Any, ...],
    sustained_seconds: float,
    threads: int,
    instruction_set: str | None,
    limits: Limits,
    **reporting: Any,
) -> None:
    """Time a release on devices, by default on this host.

    Each cluster of cores and each Core ML compute unit is timed. With --data, what the devices
    return also goes through the accuracy gate.
    """
    from ldrdeploy.measure.job import Request
    from ldrdeploy.records.release import Release

    limits = options.checkable(limits, lacks(data=data, labels=not no_labels))
    request = Request(
        "bench",
        Release.open(release),
        dataset=measuring.read_data(data, no_labels),
        limits=limits,
        targets=targets,
        modes=tuple(mode for mode in MODES if {mode, "all"} & set(modes)),  # type: ignore[misc]
        sustained_seconds=sustained_seconds,
        threads=threads,
        instruction_set=instruction_set or "",
    )
    measuring.measure_and_report(request, devices or ("local",), **reporting)
