"""`bench` and `gate`: measuring on devices, and the folders that hold their results."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from ldrdeploy.core.files import check_file, is_release, write_files, write_whole
from ldrdeploy.core.text import encodable
from ldrdeploy.devices.contract import Access
from ldrdeploy.gates.latency import enough_rounds
from ldrdeploy.gates.release import with_standing
from ldrdeploy.gates.results import judge_run
from ldrdeploy.measure.job import Request
from ldrdeploy.measure.lab import Interrupted, measure
from ldrdeploy.records.manifest import Manifest
from ldrdeploy.records.release import Release
from ldrdeploy.records.results import JUNIT, PAGE, RESULTS, SUMMARY, Results, read_results
from ldrdeploy.records.verdict import Status, Verdict
from ldrdeploy.report.results import reports

_KEPT = "failed-"


def run_on_devices(request: Request, names: Sequence[str], access: Access | None = None) -> Results:
    """Measure for as long as the latency gates need."""
    results = measure(replace(request, enough=enough_rounds), names, access)
    return judged(results, request.release.manifest, request.baseline)


def judged(results: Results, manifest: Manifest, baseline: Release | None) -> Results:
    """Fill in the verdict of `results`, and the verdicts that their releases came with."""
    results.release = with_standing(results.release, manifest)
    if results.baseline and baseline:
        results.baseline = with_standing(results.baseline, baseline.manifest)
    results.verdict = judge_run(results)
    return results


def measure_into(
    out: Path | None, request: Request, names: Sequence[str], access: Access
) -> tuple[Results, Path]:
    """Measure, judge, and write the folder of results. After Ctrl-C it has what was measured."""
    folder = prepare_folder(out, request.command)
    try:
        results = run_on_devices(request, names, access)
    except Interrupted as interruption:
        results = judged(interruption.results, request.release.manifest, request.baseline)
    if kept := keep_failure(folder):
        caveat = f"An earlier run into this folder failed. Its results are kept in {kept.name}."
        results.verdict += Verdict(caveats=(caveat,))
    results = encodable(results)
    write_files(folder, {RESULTS: results.model_dump_json() + "\n"})
    write_files(folder, reports([results], results.verdict))
    return results, folder


def find_results(paths: Iterable[Path]) -> list[Results]:
    """Each path is a results file, or a folder with any number of them at any depth."""
    found: list[Results] = []
    for path in paths:
        for file in sorted(path.rglob(RESULTS)) or [path]:
            results = read_results(file)
            if is_release(file.parent):  # Results of format 1 do not say how the release stood.
                results.release = with_standing(results.release, Release.open(file.parent).manifest)
            outdated = path not in (file, file.parent) and _is_outdated(file, results)
            if results not in found and not outdated:
                found.append(results)
    return found


def find_releases(paths: Iterable[Path]) -> list[Release]:
    """The releases among `paths`, or inside them at any depth."""
    folders = dict.fromkeys(file.parent for path in paths for file in sorted(path.rglob(RESULTS)))
    return [Release.open(folder) for folder in folders if is_release(folder)]


def keep_failure(out: Path) -> Path | None:
    """Before `out` is written again, copy a run that failed there into a folder of its own.

    It goes on counting in `gate --results`, so a second try cannot erase it. Returns that folder.
    """
    if not (out / RESULTS).is_file() or read_results(out).verdict.status != Status.FAIL:
        return None
    content = (out / RESULTS).read_bytes()
    folder = out / f"{_KEPT}{hashlib.sha256(content).hexdigest()[:8]}"
    for name in (RESULTS, JUNIT, SUMMARY, PAGE):
        if (out / name).is_file() and not (folder / name).exists():
            write_whole(folder / name, (out / name).read_bytes())
    return folder


def _is_outdated(file: Path, results: Results) -> bool:
    """Whether this is a kept failure of other artifacts than those that were measured since."""
    later = file.parent.parent / RESULTS
    if not (file.parent.name.startswith(_KEPT) and later.is_file()):
        return False
    since = read_results(later)
    pairs = ((results.release, since.release), (results.baseline, since.baseline))
    return any(old and new and old.fingerprint != new.fingerprint for old, new in pairs)


def prepare_folder(out: Path | None, command: str) -> Path:
    out = out or Path("results", f"{datetime.now():%Y%m%d-%H%M%S}-{command}-{os.getpid()}")
    for name in (RESULTS, JUNIT, SUMMARY, PAGE):
        check_file(out / name)
    return out
