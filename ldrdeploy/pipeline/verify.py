"""`verify`: whether a release is the one that was written, passed, and is sound inside."""

from collections.abc import Sequence
from pathlib import Path

from ldrdeploy.core.errors import InputError
from ldrdeploy.core.packaging import Packaging
from ldrdeploy.gates.results import failures_of, judge_run
from ldrdeploy.gates.standing import standing
from ldrdeploy.measure.artifacts import with_standing
from ldrdeploy.measure.storage import find_results, read_results
from ldrdeploy.records.release import MANIFEST, Release, file_record, list_files
from ldrdeploy.records.results import Results
from ldrdeploy.records.verdict import Check, Status, Verdict
from ldrdeploy.targets import get_target


def verify(
    folder: Path | str, require_device: bool = False, results: Sequence[Path | str] = ()
) -> Verdict:
    """`results` are those of later runs of `gate`, whose verdicts and devices count too."""
    release = Release.open(folder)
    manifest, changes = release.manifest, _changes(release)
    verdict = _check("files", "release", changes, f"All {len(manifest.files)} files are unchanged.")
    if changes:
        return verdict
    for target in filter(release.files, manifest.targets):
        verdict += gate_contents(target, find_faults(release.folder / target, manifest.packaging))
    if manifest.stage != "release":
        ungated = f"It was written by `ldrdeploy {manifest.stage}`, which gates nothing."
        return verdict + _check("gated", "release", [ungated], "")
    later = find_results(map(Path, results))
    if others := [one for one in later if one.release.fingerprint != release.fingerprint()]:
        raise InputError(f"--results has those of {others[0].release.name}, not of {folder}.")
    verdict += standing(manifest)
    for one in later:
        one.release = with_standing(one.release, manifest)
        verdict += judge_run(one) if one.command == "gate" else failures_of(judge_run(one))
    if require_device:
        verdict += _gate_devices(release, [read_results(release.folder), *later])
    return verdict


def find_faults(folder: Path, packaging: Packaging) -> list[str]:
    return get_target(folder.name).inspect(folder, packaging)


def gate_contents(target: str, faults: list[str]) -> Verdict:
    return _check("contents", target, faults, "Inspecting its files found no fault.")


def _gate_devices(release: Release, merged: list[Results]) -> Verdict:
    """An emulator is no device. This host is one, for the targets that it runs natively."""
    ran = {
        run.target
        for results in merged
        for device in results.devices
        if device.info and device.info.provenance in ("device", "host")
        for run in device.runs
        if run.outputs == "sound" and not run.fault
    }
    verdict = Verdict()
    for target in release.manifest.targets:
        faults = [] if target in ran else ["No device has run it; pass a `gate`'s as --results."]
        verdict += _check("require-device", target, faults, "A device has run it.")
    return verdict


def _changes(release: Release) -> list[str]:
    written, found = release.manifest.files, list_files(release.folder)
    return [
        *([] if release.sealed else [f"{MANIFEST} has changed."]),
        *(f"{name} is missing." for name in written if name not in found),
        *(f"{name} is not part of the release." for name in found if name not in written),
        *(
            f"{name} has changed."
            for name, path in found.items()
            if name in written and not (path.is_file() and file_record(path) == written[name])
        ),
    ]


def _check(gate: str, subject: str, faults: list[str], otherwise: str) -> Verdict:
    """A failure for each of `faults`, or one pass."""
    status = Status.FAIL if faults else Status.PASS
    messages = faults or [otherwise]
    return Verdict(
        checks=tuple(Check(gate=gate, subject=subject, status=status, message=m) for m in messages)
    )
