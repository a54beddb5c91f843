"""An emulated CPU, for accuracy and instruction counts. Its times mean nothing."""

import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ldrdeploy.core.errors import DeviceError, InputError
from ldrdeploy.core.outputs import Outputs, Shapes
from ldrdeploy.devices import programs
from ldrdeploy.devices.contract import Access
from ldrdeploy.devices.protocol import Conversation, RunnerSession
from ldrdeploy.devices.shell import ShellDevice
from ldrdeploy.records.devices import Condition, DeviceInfo, Placement
from ldrdeploy.targets.contract import Artifact, Description

_ARMV7_CPUS = ("cortex-a7", "cortex-a8", "cortex-a9", "cortex-a15")
_EMULATORS = {"aarch64": "qemu-aarch64", "armv7": "qemu-arm", "x86_64": "qemu-x86_64"}
_CLOCK_CALLS = {"aarch64": 113, "armv7": 263, "x86_64": 228}


class InstructionCount(NamedTuple):
    total: int
    steps: list[tuple[str, int]]
    instruction_set: str


class QemuDevice(ShellDevice):
    systems = ("android", "linux")
    accuracy_only = True

    def __init__(self, name: str, access: Access) -> None:
        super().__init__(name, access)
        # QEMU capitalises the names of x86 CPUs, and of no ARM one.
        cpu = self.address
        self.abi = "armv7" if cpu in _ARMV7_CPUS else "x86_64" if cpu[0].isupper() else "aarch64"

    def runs(self, target: Description, abi: str) -> bool:
        """It runs libraries only, since it has no Python."""
        return target.own_kernels and super().runs(target, abi)

    def check(self) -> None:
        if emulator(self.abi):
            self.describe()

    def describe(self) -> None:
        program = emulator(self.abi)
        if not program:
            raise DeviceError(f"{self.name}: {_EMULATORS[self.abi]} is missing; install qemu-user.")
        version, cpus = (
            subprocess.run([program, *flags], capture_output=True, text=True).stdout.split()
            for flags in (["--version"], ["-cpu", "help"])
        )
        if self.address.partition(",")[0] not in cpus:
            typical = ", ".join(arm_cpus())
            raise InputError(f"{self.name}: QEMU has no such CPU; try one of {typical}.")
        self.info = DeviceInfo(
            model="QEMU",
            soc=self.address,
            os=f"QEMU {version[2]}",
            abi=self.abi,
            clusters=(Placement(name="CPU"),),
            provenance="emulated",
        )

    @contextmanager
    def claim(self) -> Iterator[None]:
        self.describe()
        yield

    def condition(self) -> Condition:
        return Condition()

    def launcher(self, *flags: str) -> list[str]:
        return [str(emulator(self.abi)), "-cpu", self.address, *flags, *super().launcher()]

    def count(self, artifact: Artifact, rgb: NDArray[np.uint8], forced: str) -> InstructionCount:
        library, name = artifact.launch(self.abi)[0], artifact.packaging.name
        return count_instructions(library, rgb, artifact.outputs, forced, self.address, name)


def arm_cpus() -> dict[str, str]:
    """For each instruction set on ARM, the CPU that should choose it, and that set's name."""
    from ldrdeploy.codegen.isa import ARCHITECTURES

    arm = (one for abi, one in ARCHITECTURES.items() if abi != "x86_64")
    return {isa.qemu_cpu: isa.name for one in arm for isa in one.instruction_sets if isa.qemu_cpu}


def emulator(abi: str) -> str | None:
    """The QEMU for "aarch64", "armv7" or "x86_64", where it is installed."""
    return shutil.which(_EMULATORS[abi]) or shutil.which(f"{_EMULATORS[abi]}-static")


def run_library(
    library: Path,
    frames: Iterable[NDArray[np.uint8]],
    outputs: Shapes,
    instruction_set: str = "",
    cpu: str = "",
    name: str = "ldrnet",
    threads: int = 1,
) -> list[Outputs]:
    """The outputs of `library` on an emulated `cpu`, by default a capable one of its ABI."""
    rgbs, cpu = list(frames), cpu or _default_cpu(library)
    with _converse(library, cpu, name, instruction_set, counting=False) as conversation:
        session = _open(conversation, rgbs[0], outputs, threads)
        return [session.infer(rgb)[0] for rgb in rgbs]


def count_instructions(
    library: Path,
    rgb: NDArray[np.uint8],
    outputs: Shapes,
    instruction_set: str = "",
    cpu: str = "",
    name: str = "ldrnet",
) -> InstructionCount:
    """Count one inference after the first, and each kernel. The runner adds about 30 to each."""
    cpu = cpu or _default_cpu(library)
    with _converse(library, cpu, name, instruction_set, counting=True) as conversation:
        session = _open(conversation, rgb, outputs, threads=1)
        session.infer(rgb)
        session.time(1)
        names = [step for step, _ in session.profile(1)]
        conversation.channel.end_input()
        _, log = conversation.channel.outcome()
    clock = _CLOCK_CALLS[QemuDevice(f"qemu:{cpu}", Access()).abi]
    readings = np.array(re.findall(rf"^call {clock} after (\d+)$", log, re.MULTILINE), np.int64)
    total, *steps = np.diff(readings[-2 * (1 + len(names)) :])[::2].tolist()
    return InstructionCount(total, list(zip(names, steps, strict=True)), session.instruction_set)


def _default_cpu(library: Path) -> str:
    elf_machine = library.read_bytes()[18]
    return {40: "cortex-a7", 62: "Haswell"}.get(elf_machine, "max")


@contextmanager
def _converse(
    library: Path, cpu: str, name: str, instruction_set: str, counting: bool
) -> Iterator[Conversation]:
    device = QemuDevice(f"qemu:{cpu}", Access())
    device.describe()
    major = int(device.info.os.split()[1].partition(".")[0])
    flags = ["-plugin", str(programs.instruction_counter(major))] if counting else []
    command = [*device.launcher(*flags), device.place(library), name.lower(), instruction_set]
    with device.converse(command) as conversation:
        yield conversation


def _open(
    conversation: Conversation, rgb: NDArray[np.uint8], outputs: Shapes, threads: int
) -> RunnerSession:
    size, placement = (rgb.shape[1], rgb.shape[0]), Placement(name="CPU", threads=threads)
    return RunnerSession(conversation, "", size, outputs, placement)
