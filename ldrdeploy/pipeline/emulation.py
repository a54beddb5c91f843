"""Showing that the ARM libraries compute what the library scored on this host does."""

from functools import partial
from pathlib import Path

import numpy as np

from ldrdeploy.core import progress
from ldrdeploy.core.cache import Cache
from ldrdeploy.core.errors import DeviceError
from ldrdeploy.core.packaging import Packaging
from ldrdeploy.devices import qemu
from ldrdeploy.pipeline.evaluation import Evaluation, Subject
from ldrdeploy.pipeline.inputs import spread
from ldrdeploy.records.verdict import Check, Status, Verdict
from ldrdeploy.targets.libraries import library_path

_ARM64 = ("aarch64", ("cortex-a53", "cortex-a76", "max"))
"""A CPU for each set of kernels: NEON, dotprod and i8mm."""
_LIBRARIES: dict[str, dict[str, tuple[str, tuple[str, ...]]]] = {
    "android": {"arm64-v8a": _ARM64, "armeabi-v7a": ("armv7", ("cortex-a7",))},
    "linux": {"aarch64": _ARM64},
}
_FRAMES = 3
_TOLERANCE = 1e-5
"""Integer tensors are equal; only the floats after the last of them may round differently."""


def check_arm(
    folder: Path, packaging: Packaging, subject: Subject, evaluation: Evaluation, cache: Cache
) -> Verdict:
    """`folder` is a target's. A target without ARM code has no checks."""
    verdict = Verdict()
    for abi, (architecture, cpus) in _LIBRARIES.get(folder.name, {}).items():
        title = f"{subject.name} on {abi}"
        if not qemu.emulator(architecture):
            caveat = f"{title} was not run, since QEMU (qemu-user) is not installed."
            verdict += Verdict(caveats=(caveat,))
            continue
        library = library_path(folder, packaging, abi)
        compare = partial(_compare, title, library, packaging.name, cpus, subject, evaluation)
        try:
            verdict += cache.value(
                ("emulate", abi, subject.identity, evaluation.key), Verdict, compare
            )
        except DeviceError as error:
            check = Check(gate="arm", subject=title, status=Status.UNDECIDED, message=str(error))
            verdict += Verdict(checks=(check,))
    return verdict


def _compare(
    title: str,
    library: Path,
    name: str,
    cpus: tuple[str, ...],
    subject: Subject,
    evaluation: Evaluation,
) -> Verdict:
    images = [frame.rgb for frame in evaluation.frames(spread(evaluation.dataset, _FRAMES))]
    expected = list(map(subject.load(), images))
    shapes = {output: tensor.shape for output, tensor in expected[0].items()}
    unequal = []
    for cpu in progress.track(cpus, f"Emulating {title}"):
        found = qemu.run_library(library, images, shapes, cpu=cpu, name=name)
        if not all(
            np.allclose(theirs[output], ours[output], _TOLERANCE, _TOLERANCE)
            for theirs, ours in zip(found, expected, strict=True)
            for output in shapes
        ):
            unequal.append(cpu)
    message = (
        f"Under QEMU as {', '.join(unequal or cpus)}, its outputs on {len(images)} frames "
        f"{'differ from' if unequal else 'equal'} those of the library scored on this host."
    )
    status = Status.FAIL if unequal else Status.PASS
    return Verdict(
        checks=(Check(gate="arm", subject=title, status=status, message=message),),
        caveats=(f"ARM libraries ran on an emulator, on {len(images)} frames each.",),
    )
