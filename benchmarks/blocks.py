"""The straight runs of arm64 code that one inference executes, and llvm-mca's cycles for them."""

import os
import re
import shutil
import subprocess
from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import click
import numpy as np
from numpy.typing import NDArray

from ldrdeploy.core.outputs import Shapes
from ldrdeploy.devices import qemu

_BRANCH = re.compile(r"(b|b\.\w+|bl|blr|br|ret|cbn?z|tbn?z)\b")
_TARGET = re.compile(r"0x([0-9a-f]+) <.*>")
_ITERATIONS = 20
_OLDEST_LLVM = 17
"""Older ones take Neoverse N1 for a Cortex-A57, and do not say so."""


class Instruction(NamedTuple):
    function: str
    text: str


class Block(NamedTuple):
    """Code up to and with a branch. An inner loop is a block that branches to its own start."""

    function: str
    lines: list[str]
    runs: int
    loops: bool


def disassemble(library: Path) -> dict[int, Instruction]:
    listing = _llvm("objdump", "-d", "--no-show-raw-insn", "--mattr=+dotprod,+i8mm", library)
    code = {}
    for name, body in re.findall(r"^[0-9a-f]+ <(.+)>:\n((?:.+\n)+)", listing, re.MULTILINE):
        for address, text in re.findall(r"^ *([0-9a-f]+): *\t(.*?)(?: *//.*)?$", body, re.M):
            code[int(address, 16)] = Instruction(name, text)
    return code


def executed(library: Path, rgb: NDArray[np.uint8], shapes: Shapes, isa: str) -> list[Block]:
    """The blocks of the kernels, from QEMU's log of where each starts."""
    log, code = library.with_suffix(".log"), disassemble(library)
    with mock.patch.dict(os.environ, QEMU_LOG="exec,nochain", QEMU_LOG_FILENAME=str(log)):
        qemu.run_library(library, [rgb], shapes, isa)
    trace = [int(pc, 16) for pc in re.findall(r"\[\w+/(\w+)/", log.read_text(encoding="ascii"))]
    entries = {one.function: address for address, one in reversed(code.items())}
    entries = {name: at for name, at in entries.items() if name.startswith(f"kernel_{isa}_")}
    bases = set.intersection(*({pc - at for pc in set(trace)} for at in entries.values()))
    (base,) = (base for base in bases if base % 4096 == 0)

    runs: Counter[tuple[int, int]] = Counter()
    for (start, following), count in Counter(pairwise(pc - base for pc in trace)).items():
        if start in code and code[start].function in entries:
            end = start
            while not _BRANCH.match(code[end].text):
                end += 4
            runs[start, end] += count
            # QEMU cuts long blocks, and logs their later parts too.
            if start < following <= end and following != _target(code[end]):
                runs[following, end] -= count
    return [
        Block(
            code[start].function,
            [_TARGET.sub(".", code[address].text) for address in range(start, end + 4, 4)],
            count,
            _target(code[end]) == start,
        )
        for (start, end), count in runs.items()
        if count
    ]


def cycles(blocks: Sequence[Block], cpu: str) -> NDArray[np.float64]:
    """Of one run of each block, when it is repeated and every load hits the first cache."""
    regions = (["# LLVM-MCA-BEGIN", *block.lines, "# LLVM-MCA-END"] for block in blocks)
    source = "".join(f"{line}\n" for region in regions for line in region)
    flags = ["-mtriple=aarch64", f"-mcpu={cpu}", f"-iterations={_ITERATIONS}"]
    report = _llvm("mca", *flags, "-instruction-info=0", "-resource-pressure=0", text=source)
    return np.array(re.findall(r"Total Cycles: +(\d+)", report), float) / _ITERATIONS


@cache
def llvm_program(tool: str) -> str:
    for suffix in (*(f"-{version}" for version in range(30, _OLDEST_LLVM - 1, -1)), ""):
        if program := shutil.which(f"llvm-{tool}{suffix}"):
            banner = subprocess.check_output([program, "--version"], text=True)
            if int(re.findall(r"version (\d+)", banner)[0]) >= _OLDEST_LLVM:
                return program
    raise click.ClickException(f"This needs llvm-{tool} {_OLDEST_LLVM} or later; install llvm-19.")


def _target(branch: Instruction) -> int | None:
    found = _TARGET.search(branch.text)
    return int(found[1], 16) if found else None


def _llvm(tool: str, *arguments: str | Path, text: str = "") -> str:
    command = [llvm_program(tool), *arguments]
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    if done.returncode:
        raise click.ClickException(f"llvm-{tool} failed:\n{done.stderr}")
    return done.stdout
