"""The core as source code, for packages that the user's own compiler builds.

It is the C of targets/native that the libraries hold, with the same kernels printed as C.
"""

import os
import re
from functools import cache
from pathlib import Path

from ldrdeploy.codegen.frames import frame_functions, signatures
from ldrdeploy.codegen.library import sources
from ldrdeploy.codegen.library.frames import core_facts, core_files
from ldrdeploy.codegen.portable.isa import PortablePicker
from ldrdeploy.codegen.portable.printer import Printer
from ldrdeploy.core.packaging import Packaging
from ldrdeploy.core.resources import TARGET_SOURCES
from ldrdeploy.data.resize import FILTERS
from ldrdeploy.graph import Graph

_TEMPLATE = "portable/core.c.jinja"
_C_LINKAGE = re.compile(r"^#ifdef __cplusplus\n.*\n#endif\n", re.MULTILINE)


def write_core(
    graph: Graph, packaging: Packaging, resize: str, path: Path, header_folder: Path
) -> None:
    """Write the core as the one C file `path`, and its public header into `header_folder`."""
    facts = _facts(resize)
    header = sources.write(sources.HEADER, graph, packaging, header_folder, **facts)
    code = _joined(core_files(graph, resize), graph, packaging, facts)
    header_path = Path(os.path.relpath(header, path.parent)).as_posix()
    text = sources.render(_TEMPLATE, graph, packaging, code=code, header_path=header_path)
    path.write_text(text, "utf-8")


def core_for_cpp(graph: Graph, packaging: Packaging, resize: str, namespace: str) -> str:
    """The core as a C++ header, which defines nothing outside `namespace`."""
    code = _joined([sources.HEADER, *core_files(graph, resize)], graph, packaging, _facts(resize))
    code = _C_LINKAGE.sub("", code)
    macros = sorted(set(re.findall(r"^#\s*define (\w+)", code, re.MULTILINE)))
    return sources.render(
        _TEMPLATE, graph, packaging, code=code, macros=macros, namespace_name=namespace
    )


def _joined(names: list[str], graph: Graph, packaging: Packaging, facts: dict[str, object]) -> str:
    return "\n".join(sources.render(name, graph, packaging, **facts) for name in names)


def _facts(resize: str) -> dict[str, object]:
    picker = PortablePicker()
    source, declared = _kernels(resize in FILTERS)
    symbols = {picker.isa.name: {name: _symbol(name) for name in declared}}
    facts = core_facts([(picker.isa.name, picker)], symbols, declared, resize)
    return facts | {"core_only": True, "kernel_source": source}


@cache
def _kernels(filters: bool) -> tuple[str, dict[str, str]]:
    """The kernels in C, and each one's parameter list. No model changes them."""
    functions, printer = frame_functions(PortablePicker(), "int64", filters), Printer()
    declared = signatures(functions)
    printed = [
        printer.function(_symbol(name), functions[name], declared[name]) for name in declared
    ]
    helpers = (TARGET_SOURCES / "portable" / "vectors.h").read_text("utf-8")
    return "\n".join([printer.typedefs(), helpers, *printed]), declared


def _symbol(kernel: str) -> str:
    return f"kernel_{kernel}"
