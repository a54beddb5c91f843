"""A release, as devices and results see it."""

from ldrdeploy.core.outputs import Shapes
from ldrdeploy.devices.contract import Artifact
from ldrdeploy.gates.standing import standing
from ldrdeploy.records.manifest import Manifest
from ldrdeploy.records.release import Release
from ldrdeploy.records.results import ArtifactRecord, ReleaseRecord
from ldrdeploy.records.verdict import Status


def artifact(release: Release, target: str, variant: str) -> Artifact:
    manifest = release.manifest
    folder = release.artifact(target)
    return Artifact(
        target, variant, folder, manifest.packaging, manifest.model.size, _shapes(release)
    )


def precision(release: Release, target: str, variant: str) -> str:
    raised = release.manifest.targets[target][variant].raised
    return f"{variant}, {len(raised)} layers raised" if raised else variant


def describe(release: Release) -> ReleaseRecord:
    artifacts = {
        target: ArtifactRecord(
            fingerprint=release.fingerprint(target),
            bytes=release.size(target),
        )
        for target in release.manifest.targets
    }
    packaging, fingerprint = release.manifest.packaging, release.fingerprint()
    name = f"{packaging.name} {packaging.version} ({fingerprint[:7]})"
    record = ReleaseRecord(name=name, fingerprint=fingerprint, artifacts=artifacts)
    return with_standing(record, release.manifest)


def with_standing(record: ReleaseRecord, manifest: Manifest) -> ReleaseRecord:
    """`record`, saying whether the release passed its own gates."""
    if manifest.stage != "release":
        return record.model_copy(update={"status": Status.UNGATED})
    verdict = standing(manifest)
    problem = "".join(f"{one.subject}, {one.gate}: {one.message}" for one in verdict.problems[:1])
    return record.model_copy(update={"status": verdict.status, "problem": problem})


def _shapes(release: Release) -> Shapes:
    model = release.manifest.model
    if model.kind == "mask":
        graph = release.graph()
        return {"mask": tuple(graph[graph.outputs["mask"]].shape[-2:])}
    return {"corners": (8,)} | ({"scores": (sum(model.class_heads),)} if model.class_heads else {})
