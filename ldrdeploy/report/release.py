"""A release's summary in the terminal, and its `report.html`."""

from collections.abc import Iterator
from dataclasses import asdict

from rich.filesize import decimal

from ldrdeploy.records.manifest import Manifest
from ldrdeploy.records.release import REPORT, Release
from ldrdeploy.records.results import JUNIT, SUMMARY, Results, read_results
from ldrdeploy.report import accuracy, latency
from ldrdeploy.report.accuracy import Table
from ldrdeploy.report.html import render
from ldrdeploy.report.junit import junit
from ldrdeploy.report.markdown import summary
from ldrdeploy.report.terminal import (
    print_facts,
    print_line,
    print_notes,
    print_table,
    print_verdict,
)


def print_summary(release: Release, where: str) -> None:
    """`where` is the release's folder, as the user would name it."""
    manifest = release.manifest
    if manifest.stage != "release":
        sizes = [
            (name, decimal(release.size(name))) for name in manifest.targets if release.files(name)
        ]
        print_facts([*manifest.model.facts.items(), *sizes])
        print_notes([*manifest.notes, *raised_layers(manifest)])
        print_line(f"\nWrote {where}, which has been through no gate.")
        return
    accuracy.print_accuracy(manifest.accuracy, manifest.refinements)
    if manifest.baseline and manifest.regressions:
        print_line(f"\nAgainst the baseline, {manifest.baseline.name}", "bold")
        print_table(*accuracy.regressions(manifest.regressions))
    print_line("\nLatency", "bold")
    headings, rows = _latency(release, read_results(release.folder))
    shown = headings.index("p90 ms") + 1
    print_table(headings[:shown], [row[:shown] for row in rows])
    print_notes([*manifest.notes, *raised_layers(manifest)])
    print_verdict(manifest.verdict, f"{where}/{REPORT}")


def release_reports(release: Release, results: Results) -> dict[str, str]:
    """The verdict for people and for CI systems, by file name."""
    manifest, title = release.manifest, results.release.name
    tables = [
        accuracy.overview(manifest.accuracy),
        accuracy.refinements(manifest.refinements),
        accuracy.outcomes(manifest.accuracy),
        accuracy.jitter(manifest.accuracy, manifest.refinements),
        accuracy.regressions(manifest.regressions),
        _latency(release, results),
    ]
    frames = f"Accuracy is on {accuracy.describe_frames(manifest.accuracy[0])}. {accuracy.TERMS}"
    remarks = [_meaning(manifest), frames, *manifest.notes, *raised_layers(manifest)]
    return {
        REPORT: _page(release, results),
        JUNIT: junit(manifest.verdict, title),
        SUMMARY: summary(title, manifest.verdict, tables, remarks),
    }


def _meaning(manifest: Manifest) -> str:
    if not manifest.passed:
        return "Do not ship this release."
    return (
        f"All {len(manifest.verdict.checks)} checks passed. PASSED means that the artifacts are as "
        "good as the float model on these frames, within the limits. Whether the float model is "
        "good enough for your product is yours to judge."
    )


def _page(release: Release, results: Results) -> str:
    manifest = release.manifest
    _, *artifacts = accuracy.like_for_like(manifest.accuracy)
    return render(
        "release.html",
        release=release,
        manifest=manifest,
        artifacts=artifacts,
        frames=accuracy.describe_frames(manifest.accuracy[0]),
        overview=accuracy.overview(manifest.accuracy),
        classes=accuracy.classes(manifest.accuracy),
        outcomes=accuracy.outcomes(manifest.accuracy),
        regressions=accuracy.regressions(manifest.regressions),
        refinements=accuracy.refinements(manifest.refinements),
        jitter=accuracy.jitter(manifest.accuracy, manifest.refinements),
        meaning=_meaning(manifest),
        terms=accuracy.TERMS,
        latency=_latency(release, results),
        notes=[*manifest.notes, *raised_layers(manifest)],
        settings=_settings(manifest),
        decimal=decimal,
    )


def raised_layers(manifest: Manifest) -> Iterator[str]:
    """A sentence for each variant that keeps layers in float."""
    for target, variants in manifest.targets.items():
        for name, variant in variants.items():
            if variant.raised:
                work = sum(layer.work_share for layer in variant.raised)
                time = variant.raised_time
                cost = (
                    f"it takes {time:.2f}x the time on this host"
                    if time
                    else "the time was not measured"
                )
                if variant.float_time:
                    cost += f", and {variant.float_time:.2f}x that of an all-float build"
                yield (
                    f"{target}/{name} keeps {', '.join(layer.name for layer in variant.raised)} in "
                    f"float: {work:.1%} of the multiply-adds; {cost}."
                )


def _latency(release: Release, results: Results) -> Table:
    """Every artifact has a row, also one that no device ran."""
    ran = {run.subject for device in results.devices for run in device.runs}
    names = (str(subject) for subject in release.subjects if subject not in ran)
    blanks = ["-"] * (len(latency.HEADINGS) - 4)
    absent = [["-", name, "-", "not measured", *blanks] for name in names]
    return latency.HEADINGS, latency.rows(results) + absent


def _settings(manifest: Manifest) -> dict[str, str]:
    """The settings that the release was made with, by the name of their flag."""
    settings = {
        **manifest.model.options,
        "resize": manifest.resize,
        "precision": manifest.precision,
        **asdict(manifest.limits),
        **asdict(manifest.packaging),
    }
    return {
        name.replace("_", "-"): ",".join(map(str, value)) if isinstance(value, list) else str(value)
        for name, value in settings.items()
        if value not in (None, {})
    }
