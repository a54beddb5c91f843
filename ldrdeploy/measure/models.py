"""A release's files as models that can be started on a device."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from pathlib import Path

from ldrdeploy.core.cache import Key
from ldrdeploy.core.outputs import Runner, Shapes
from ldrdeploy.core.subject import FLOAT, ONNX_INT8, Subject
from ldrdeploy.core.versions import package_versions
from ldrdeploy.devices.contract import Access, Device
from ldrdeploy.devices.local import LocalDevice
from ldrdeploy.graph.storage import load_graph
from ldrdeploy.records.devices import Placement
from ldrdeploy.records.manifest import Manifest
from ldrdeploy.records.release import (
    FLOAT_GRAPH,
    FLOAT_ONNX,
    INT8_ONNX,
    Release,
    file_record,
    list_files,
)
from ldrdeploy.targets import get_target
from ldrdeploy.targets.contract import Artifact


@dataclass(frozen=True)
class Model:
    """A subject, and how to start it."""

    subject: Subject
    identity: Key
    """Equal for models that run the same bytes in the same way."""
    start: Callable[[], AbstractContextManager[Runner]]


def artifact(folder: Path, manifest: Manifest, subject: Subject) -> Artifact:
    """`folder` is a release, or the draft of one."""
    model = manifest.model
    outputs: Shapes = {"corners": (8,)}
    if model.kind == "mask":
        graph = load_graph(folder / FLOAT_GRAPH)
        outputs = {"mask": tuple(graph[graph.outputs["mask"]].shape[-2:])}
    elif model.class_heads:
        outputs = {"corners": (8,), "scores": (sum(model.class_heads),)}
    target, variant = subject.target, subject.variant
    return Artifact(target, variant, folder / target, manifest.packaging, model.size, outputs)


def artifacts(release: Release, targets: Iterable[str]) -> list[Artifact]:
    """Every variant of these targets, after checking that its files are unchanged."""
    checked = {target: release.artifact(target) for target in targets}
    chosen = (subject for subject in release.subjects if subject.target in checked)
    return [artifact(release.folder, release.manifest, subject) for subject in chosen]


def content_key(one: Artifact) -> Key:
    files = tuple((name, file_record(path).sha256) for name, path in list_files(one.folder).items())
    return one.target, one.variant, files, str(package_versions(one.description.packages))


def subjects(target: str, variants: Iterable[str], refined: bool) -> list[Subject]:
    """Every entry point of every variant. All variants share one refinement, so only the first is
    scored with it."""
    entries, names = get_target(target).DESCRIPTION.entries, list(variants)
    plain = [Subject(target, variant, entry) for entry in entries for variant in names]
    return [*plain, Subject(target, names[0], "refined")] if refined else plain


def unrefined(subject: Subject) -> Subject:
    """The subject whose corners a refined one starts from."""
    return replace(subject, entry=get_target(subject.target).DESCRIPTION.entries[-1])


def on_host(chosen: Sequence[Artifact], labelled: bool) -> list[Model]:
    """The `subjects` of these artifacts, in this process. Refinement is scored only on labels."""
    host, found = LocalDevice("local", Access()), []
    for target, group in groupby(chosen, lambda one: one.target):
        variants = {one.variant: (one, content_key(one)) for one in group}
        refined = labelled and chosen[0].packaging.refine
        for subject in subjects(target, variants, refined):
            one, key = variants[subject.variant]
            found.append(Model(subject, (key, subject.entry), partial(host.runner, one, None)))
    return found


def on_device(device: Device, one: Artifact, placement: Placement) -> Model:
    subject = replace(one.subject, device=device.name)
    return Model(subject, (subject, placement), partial(device.runner, one, placement))


def onnx_model(folder: Path, subject: Subject = FLOAT) -> Model:
    """The float model of a release or a draft, or its INT8 ONNX file."""
    path = folder / {FLOAT: FLOAT_ONNX, ONNX_INT8: INT8_ONNX}[subject]

    def start() -> AbstractContextManager[Runner]:
        import onnx

        from ldrdeploy.graph.export import OnnxRunner

        return nullcontext(OnnxRunner(onnx.load(path)))

    return Model(subject, (file_record(path).sha256,), start)
