"""Builds the small library through which the Java API reads and writes bitmaps in place.

It is separate from the model's library because it needs Android's libjnigraphics.so, and the
model's library must also load where that does not exist.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

from ldrdeploy.codegen.abi import PAGE_BYTES
from ldrdeploy.codegen.isa import ARCHITECTURES
from ldrdeploy.codegen.library import sources, toolchain
from ldrdeploy.core.packaging import Packaging
from ldrdeploy.graph import Graph

_SOURCES = ("jni.h", "bitmaps.c", "jnigraphics_stub.c")
_LINKING = ("-shared", "--no-undefined", "--hash-style=both", "--strip-all", "-z", "now")


def library_name(packaging: Packaging) -> str:
    """No model's library can have this name, since `--name` takes no hyphen."""
    return sources.renamed("libldrnet-bitmaps.so", packaging)


def build(graph: Graph, packaging: Packaging, architecture: str) -> bytes:
    triple, name = ARCHITECTURES[architecture].triple, library_name(packaging)
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        _, *paths = (sources.write(f"android/{one}", graph, packaging, folder) for one in _SOURCES)
        code, stub = (
            toolchain.compile_c(Path(path.name), triple, path.with_suffix(".o")) for path in paths
        )
        system = folder / "libjnigraphics.so"
        toolchain.link("-shared", "-soname", system.name, stub, "-o", system)
        options = [*_LINKING, "-z", f"max-page-size={PAGE_BYTES}", "-soname", name]
        toolchain.link(*options, code, system, "-o", folder / name)
        return (folder / name).read_bytes()
