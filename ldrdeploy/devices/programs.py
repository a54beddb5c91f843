"""The programs that run artifacts on devices."""

import tempfile
import threading
from functools import cache
from pathlib import Path

from ldrdeploy.codegen.library import toolchain
from ldrdeploy.codegen.library.loader import HOST_MACHINE
from ldrdeploy.core.resources import TARGET_SOURCES

WORKER = Path(__file__).with_name("worker.py")
TRIPLES = {
    "aarch64": "aarch64-unknown-linux-gnu",
    "armv7": "armv7a-unknown-linux-gnueabi",
    "x86_64": "x86_64-unknown-linux-gnu",
}

_SOURCES = TARGET_SOURCES / "runner"
_building = threading.Lock()


def runner(abi: str) -> Path:
    """Build the static program that runs a library. It needs nothing but the Linux kernel."""
    flags = ("-fno-pic", "-fno-builtin")
    return _build("runner", TRIPLES[abi], flags, ("-static", "-z", "max-page-size=65536"))


def instruction_counter(qemu_major: int) -> Path:
    """Build the plugin that counts instructions in this host's QEMU."""
    version = 1 if qemu_major < 9 else 2 if qemu_major == 9 else 4
    flags = (f"-DPLUGIN_VERSION={version}", "-fvisibility=default")
    return _build("instruction_counter", TRIPLES[HOST_MACHINE], flags, ("-shared",))


def _build(name: str, triple: str, flags: tuple[str, ...], linking: tuple[str, ...]) -> Path:
    with _building:
        output = Path(_folder().name, triple, name)
        if not output.exists():
            output.parent.mkdir(exist_ok=True)
            code = toolchain.compile_c(
                _SOURCES / f"{name}.c", triple, output.with_suffix(".o"), flags
            )
            toolchain.link(*linking, "--strip-all", code, "-o", output)
        return output


@cache
def _folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="ldrdeploy-")
