"""Carries a plan out on several devices, side by side."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from ldrdeploy.core import progress
from ldrdeploy.core.errors import InputError
from ldrdeploy.devices import get_device
from ldrdeploy.devices.channel import interrupted
from ldrdeploy.devices.contract import Access, Device
from ldrdeploy.gates.results import judge_run
from ldrdeploy.measure.artifacts import describe
from ldrdeploy.measure.job import Job
from ldrdeploy.measure.plan import Plan
from ldrdeploy.records.limits import Limits
from ldrdeploy.records.release import Release
from ldrdeploy.records.results import Results

if TYPE_CHECKING:
    from ldrdeploy.data import Dataset


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, with what had been measured until then."""

    def __init__(self, results: Results) -> None:
        self.results = results


def gate_on_devices(
    release: Release,
    baseline: Release | None,
    names: Sequence[str],
    dataset: "Dataset | None",
    limits: Limits,
    access: Access | None = None,
) -> Results:
    """Accuracy, latency and size of `release`, and against `baseline` if there is one."""
    return measure(Plan("gate", release, baseline, dataset, limits), names, access)


def time_locally(release: Release) -> Results:
    """A quick timing of whatever this host can run, which gates nothing."""
    plan = Plan("bench", release, quick=True)
    return measure(plan, ["local"] if _suits(get_device("local"), plan) else [], Access(wait=30))


def measure(plan: Plan, names: Sequence[str], access: Access | None = None) -> Results:
    devices = [get_device(name, access) for name in dict.fromkeys(names)]
    _check(plan, devices)
    results = Results(
        created=datetime.now(UTC),
        command=plan.command,
        release=describe(plan.release),
        baseline=describe(plan.baseline) if plan.baseline else None,
        limits=plan.limits,
        requested=tuple(device.name for device in devices),
    )
    frames = None
    if plan.dataset is not None:
        from ldrdeploy.measure.frames import Frames

        frames = Frames(plan.dataset, plan.release, plan.baseline, plan.limits)
        results.data, results.reference = frames.fingerprint, frames.reference
        results.notes = frames.notes
    jobs = [Job(device, plan, frames) for device in devices]
    results.devices = [job.results for job in jobs]
    try:
        # This host is timed last and alone, since driving the others loads it.
        for on_host in (False, True):
            _side_by_side([job for job in jobs if (job.device.kind == "local") == on_host])
    except KeyboardInterrupt:
        results.verdict = judge_run(results)
        raise Interrupted(results) from None
    results.verdict = judge_run(results)
    return results


def _suits(device: Device, plan: Plan) -> bool:
    return any(artifact.target in device.targets for artifact in plan.artifacts)


def _check(plan: Plan, devices: Sequence[Device]) -> None:
    """Refuse bad input before any device is contacted."""
    if missing := [one for one in plan.targets if one not in plan.release.manifest.targets]:
        raise InputError(f"{plan.release.folder} holds no {missing[0]} artifact.")
    plan.baselines  # noqa: B018 (reading them checks their files)
    for device in devices:
        device.check()
        if not _suits(device, plan):
            chosen = ", ".join(dict.fromkeys(one.target for one in plan.artifacts)) or "none"
            raise InputError(
                f"{device.name} runs the {' or '.join(device.targets)} artifact, "
                f"and the artifacts to measure are: {chosen}."
            )


def _side_by_side(jobs: Sequence[Job]) -> None:
    if not jobs:
        return
    title = f"Measuring on {', '.join(job.device.name for job in jobs)}"
    pool = ThreadPoolExecutor(len(jobs))
    try:
        for future in progress.track([pool.submit(job.run) for job in jobs], title):
            future.result()
    finally:
        interrupted.set()
        pool.shutdown()
        interrupted.clear()
