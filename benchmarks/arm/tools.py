"""The programs and libraries that install.sh fetches."""

import os
import subprocess
from pathlib import Path

import click

FOLDER = Path(
    os.environ.get("LDRDEPLOY_ARM_TOOLS") or Path.home() / ".cache" / "ldrdeploy-arm-tools"
).resolve()
LITERT = FOLDER / "litert" / "ai_edge_litert" / "libLiteRt.so"
SYSTEM = FOLDER / "system" / "usr" / "aarch64-linux-gnu"
"""The arm64 C and C++ libraries. They are installed last."""


def run(program: str, *arguments: str | Path, text: str = "", folder: Path | None = None) -> str:
    """Run one of the programs in `folder` with `text` as its input, and return what it prints."""
    command = [FOLDER / "programs" / "bin" / program, *arguments]
    done = subprocess.run(command, input=text, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise click.ClickException(f"{program} failed:\n{done.stderr[-2000:]}")
    return done.stdout
