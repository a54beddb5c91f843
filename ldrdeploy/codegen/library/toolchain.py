"""The C compiler and linker of the ziglang wheel, which serve every ABI from any host."""

import logging
import shlex
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE, STDOUT

import ziglang

from ldrdeploy.core.errors import LdrdeployError
from ldrdeploy.core.resources import TARGET_SOURCES
from ldrdeploy.core.tasks import POLL_SECONDS, checkpoint

_log = logging.getLogger(__name__)
_HOME = Path(ziglang.__file__).parent
_FREESTANDING = (
    *("-O2", "-fPIC", "-ffreestanding", "-fno-stack-protector", "-fvisibility=hidden"),
    *("-fno-ident", "-nostdlibinc", "-isystem", str(_HOME / "lib" / "include")),
    "-fasynchronous-unwind-tables",  # For crash reports and profilers.
)


def compile_c(source: Path, triple: str, output: Path, flags: Iterable[str] = ()) -> Path:
    """Compile C that uses no C library headers into the object `output`.

    Paths inside the source, as in `.incbin`, start from the folder of `output`.
    """
    # On arm64, atomics would otherwise call into a compiler's run-time library.
    flags = [*flags, "-mno-outline-atomics"] if triple.startswith("aarch64") else flags
    if triple.startswith("armv7"):
        flags = [*flags, "-include", str(TARGET_SOURCES / "native" / "personalities.h")]
    options = [f"--target={triple}", *_FREESTANDING, *flags]
    zig("clang", *options, "-c", source, "-o", output, folder=output.parent)
    return output


def link(*arguments: str | Path) -> None:
    """Run the ELF linker."""
    zig("ld.lld", *arguments)


def zig(tool: str, *arguments: str | Path, folder: Path | None = None) -> None:
    command = [_HOME / "zig", tool, *arguments]
    _log.debug("Running %s", shlex.join(map(str, command)))
    with subprocess.Popen(command, cwd=folder, stdout=PIPE, stderr=STDOUT) as process:
        try:
            while process.returncode is None:
                checkpoint()
                with suppress(subprocess.TimeoutExpired):
                    output, _ = process.communicate(timeout=POLL_SECONDS)
        finally:
            process.kill()
    if process.returncode:
        raise LdrdeployError(f"zig {tool} failed:\n{output.decode(errors='replace').strip()}")
