"""`verify`: whether a release is the one that was written, passed, and is sound inside."""

from collections.abc import Sequence
from pathlib import Path

from ldrdeploy.core.errors import InputError
from ldrdeploy.gates.release import gate_contents, gate_device_runs, gate_files, gate_history
from ldrdeploy.pipeline.results import find_results
from ldrdeploy.records.release import Release
from ldrdeploy.records.results import read_results
from ldrdeploy.records.verdict import Verdict
from ldrdeploy.targets import get_target


def verify(
    folder: Path | str, require_device: bool = False, results: Sequence[Path | str] = ()
) -> Verdict:
    """`results` are those of later runs of `gate`, whose verdicts and devices count too."""
    release = Release.open(folder)
    manifest, changes = release.manifest, release.changes()
    verdict = gate_files(changes, len(manifest.files))
    if changes:
        return verdict
    for target in filter(release.files, manifest.targets):
        faults = get_target(target).inspect(release.folder / target, manifest.packaging)
        verdict += gate_contents(target, faults)
    later = find_results(map(Path, results))
    if others := [one for one in later if one.release.fingerprint != release.fingerprint()]:
        raise InputError(f"--results has those of {others[0].release.name}, not of {folder}.")
    verdict += gate_history(manifest, later)
    if require_device and manifest.stage == "release":
        verdict += gate_device_runs(manifest, [read_results(release.folder), *later])
    return verdict
