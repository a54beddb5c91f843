"""Showing that the ARM libraries compute what the library scored on this host does."""

from dataclasses import replace
from functools import partial

import numpy as np

from ldrdeploy.core import progress
from ldrdeploy.core.errors import DeviceError
from ldrdeploy.devices import qemu
from ldrdeploy.devices.contract import Access
from ldrdeploy.measure.accuracy import Evaluation
from ldrdeploy.measure.models import content_key
from ldrdeploy.records.accuracy import Emulation
from ldrdeploy.targets.contract import Artifact

_FRAMES = 3
_TOLERANCE = 1e-5
"""Integer tensors are equal; only the floats after the last of them may round differently."""


def emulate(artifact: Artifact, evaluation: Evaluation) -> list[Emulation]:
    """A record for each ARM instruction set, if the artifact ships our own kernels."""
    found = []
    for cpu, expected in qemu.arm_cpus().items() if artifact.description.own_kernels else ():
        device = qemu.QemuDevice(f"qemu:{cpu}", Access())
        if artifact.target not in device.targets:
            continue
        subject = replace(artifact.subject, device=artifact.launch(device.abi)[0].parent.name)
        record = Emulation(subject=subject, cpu=cpu, expected=expected)
        if program := qemu.emulator(device.abi):
            key = ("emulate", program, cpu, content_key(artifact), evaluation.key)
            compare = partial(_compare, record, device, artifact, evaluation)
            try:
                record = evaluation.cache.value(key, Emulation, compare)
            except DeviceError as error:
                record = record.model_copy(update={"fault": str(error)})
        found.append(record)
    return found


def _compare(
    record: Emulation, device: qemu.QemuDevice, artifact: Artifact, evaluation: Evaluation
) -> Emulation:
    images = [frame.rgb for frame in evaluation.frames(evaluation.dataset.spread(_FRAMES))]
    with progress.activity(f"Emulating {record.subject}"), device.claim():  # noqa: SIM117
        with device.start(artifact, device.info.clusters[0]) as session:
            theirs = [session.infer(rgb)[0] for rgb in images]
    equal = all(
        np.allclose(emulated[name], tensor, _TOLERANCE, _TOLERANCE)
        for emulated, ours in zip(theirs, map(artifact.load(), images), strict=True)
        for name, tensor in ours.items()
    )
    outcome = {"ran": session.instruction_set, "frames": len(images), "equal": equal}
    return record.model_copy(update=outcome)
