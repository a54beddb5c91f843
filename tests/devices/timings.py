"""Made-up measurements."""

from datetime import UTC, datetime

from ldrdeploy.records.devices import DeviceInfo, Placement
from ldrdeploy.records.results import (
    ArtifactRecord,
    DeviceResults,
    Process,
    ReleaseRecord,
    Results,
    Run,
    Timing,
)


def timing(milliseconds, **fields):
    """One steady process for each time."""
    processes = [
        Process(load=1, first_run=1, bursts=[[round(one * 1e6)] * 3]) for one in milliseconds
    ]
    return Timing(processes=processes, **fields)


def release(version):
    artifacts = {"android": ArtifactRecord(fingerprint=version, bytes=1000)}
    return ReleaseRecord(
        name=f"LDRNet {version}", fingerprint=version, artifacts=artifacts, status="pass"
    )


def results(device, milliseconds, baseline=None, version="2", soc="Chip", **fields):
    fields = {
        "target": "android",
        "engine": "TVM kernels",
        "placement": Placement(name="big"),
    } | fields
    measured = {"timings": [timing(milliseconds)], "baseline": baseline and timing(baseline)}
    run = Run(variant="int8", precision="int8", gated=True, outputs="sound", **measured, **fields)
    info = DeviceInfo(model="Phone", soc=soc, os="Android 14", abi="aarch64")
    return Results(
        created=datetime(2026, 1, 1, tzinfo=UTC),
        command="gate",
        requested=(device,),
        release=release(version),
        baseline=baseline and release("1"),
        devices=[DeviceResults(name=device, info=info, planned=[run.title], runs=[run])],
    )


def save(folder, one):
    folder.mkdir(parents=True)
    (folder / "results.json").write_text(one.model_dump_json())
    return folder
