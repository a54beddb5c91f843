"""The files of a release that can be run on this host."""

from collections.abc import Container, Iterable
from functools import partial
from pathlib import Path

import onnx

from ldrdeploy.core.outputs import Runner
from ldrdeploy.core.packaging import Packaging
from ldrdeploy.graph.export import OnnxRunner
from ldrdeploy.pipeline.evaluation import Subject
from ldrdeploy.records.accuracy import FLOAT
from ldrdeploy.records.release import FLOAT_ONNX, INT8_ONNX, Release, file_record, list_files
from ldrdeploy.targets import LIBRARY_TARGETS, TARGET_NAMES, get_target

ONNX = "onnx"
"""The folder of the INT8 ONNX file, which is scored like a target's."""


def float_subject(folder: Path) -> Subject:
    return _onnx_subject(FLOAT, folder / FLOAT_ONNX)


def saved_subjects(
    folder: Path, packaging: Packaging, target: str, variants: Iterable[str]
) -> list[Subject]:
    """Each variant in `folder`/`target`, and then its entry point for camera frames."""
    if target == ONNX:
        return [_onnx_subject(f"{ONNX}/int8", folder / INT8_ONNX)]
    paths = list_files(folder / target)
    files = tuple((name, file_record(path).sha256) for name, path in paths.items())

    def load(variant: str) -> Runner:
        return get_target(target).load(folder / target, packaging, variant)

    plain = [
        Subject(f"{target}/{one}", (target, one, files), partial(load, one)) for one in variants
    ]
    return plain + [
        Subject(f"{one.name} camera", (*one.identity, "camera"), one.load, camera=True)
        for one in plain
        if target in LIBRARY_TARGETS
    ]


def subject_names(target: str, variants: Iterable[str]) -> list[str]:
    """The names of the subjects that `saved_subjects` will find once a target is built."""
    names = [f"{target}/{variant}" for variant in variants]
    return names + [f"{name} camera" for name in names if target in LIBRARY_TARGETS]


def release_subjects(release: Release, targets: Container[str] = TARGET_NAMES) -> list[Subject]:
    found = []
    for target, variants in release.manifest.targets.items():
        if target in targets:
            folder = release.artifact(target).parent
            found += saved_subjects(folder, release.manifest.packaging, target, variants)
    return found


def _onnx_subject(name: str, path: Path) -> Subject:
    return Subject(name, (file_record(path).sha256,), lambda: OnnxRunner(onnx.load(path)))
