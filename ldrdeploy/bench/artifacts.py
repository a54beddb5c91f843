"""A release, as devices and results see it."""

from ldrdeploy.bench.records import ArtifactRecord, ReleaseRecord
from ldrdeploy.devices.contract import Artifact, Shapes
from ldrdeploy.pipeline.folder import Release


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
    return ReleaseRecord(name=name, fingerprint=fingerprint, artifacts=artifacts)


def _shapes(release: Release) -> Shapes:
    model = release.manifest.model
    if model.kind == "mask":
        graph = release.graph()
        return {"mask": tuple(graph[graph.outputs["mask"]].shape[-2:])}
    return {"corners": (8,)} | ({"scores": (sum(model.class_heads),)} if model.class_heads else {})
