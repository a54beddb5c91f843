"""Measuring a release on several devices, side by side."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

from ldrdeploy.core import progress
from ldrdeploy.core.cache import Cache
from ldrdeploy.core.errors import InputError
from ldrdeploy.core.tasks import Tasks
from ldrdeploy.devices import get_device
from ldrdeploy.devices.contract import Access, Device
from ldrdeploy.measure.job import Inputs, Job, Request
from ldrdeploy.measure.models import artifacts
from ldrdeploy.records.results import Results


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, with what had been measured until then."""

    def __init__(self, results: Results) -> None:
        self.results = results


def measure(request: Request, names: Sequence[str], access: Access | None = None) -> Results:
    """Bad input is refused before any device is contacted. The results have no verdict yet."""
    release, baseline = request.release, request.baseline
    devices = [get_device(name, access) for name in dict.fromkeys(names)]
    targets = request.targets or tuple(release.manifest.targets)
    inputs = Inputs(artifacts(release, targets), {})
    if baseline:
        for one in artifacts(baseline, baseline.manifest.targets.keys() & targets):
            inputs.baselines[one.subject] = replace(one, role="baseline")
    check_devices(devices, targets)
    results = Results(
        created=datetime.now(UTC),
        command=request.command,
        release=release.record,
        baseline=baseline.record if baseline else None,
        limits=request.limits,
        requested=tuple(device.name for device in devices),
    )
    if request.dataset is not None:
        _read_frames(request, inputs, results)
    jobs = [Job(device, request, inputs) for device in devices]
    results.devices = [job.results for job in jobs]
    try:
        # This host is timed last and alone, since driving the others loads it.
        for on_host in (False, True):
            _side_by_side([job for job in jobs if (job.device.kind == "local") == on_host])
    except KeyboardInterrupt:
        raise Interrupted(results) from None
    return results


def check_devices(devices: Sequence[Device], targets: Sequence[str]) -> None:
    for device in devices:
        device.check()
        if not set(device.targets) & set(targets):
            raise InputError(
                f"{device.name} runs the {' or '.join(device.targets)} artifact, "
                f"and the artifacts to measure are: {', '.join(targets) or 'none'}."
            )


def _read_frames(request: Request, inputs: Inputs, results: Results) -> None:
    """Score the float model, and decode what fits in memory once for all devices."""
    from ldrdeploy.measure.accuracy import Evaluation, frames_that_may_gate

    assert request.dataset is not None
    dataset = frames_that_may_gate(request.release, request.dataset)
    evaluation = Evaluation.of(request.release, dataset, Cache(enabled=False), request.limits)
    if request.baseline and dataset.labelled:
        evaluation, inputs.baseline_frames = evaluation.beside(request.baseline)
        inputs.baseline_frames.run([inputs.baseline_frames.reference])
    inputs.frames = evaluation
    (results.reference,) = evaluation.accuracy([evaluation.reference])
    results.data, results.notes = evaluation.dataset.fingerprint(), evaluation.dataset.notes


def _side_by_side(jobs: Sequence[Job]) -> None:
    if jobs:
        title = f"Measuring on {', '.join(job.device.name for job in jobs)}"
        with Tasks(len(jobs)) as pool:
            for future in progress.track([pool.submit(job.run) for job in jobs], title):
                future.result()
