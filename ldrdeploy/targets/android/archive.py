"""The AAR, and the files that a Maven repository keeps beside it."""

import io
from collections.abc import Iterator, Mapping
from pathlib import Path
from zipfile import BadZipFile, ZipFile, ZipInfo

from ldrdeploy.codegen.library import sources
from ldrdeploy.core.packaging import Packaging
from ldrdeploy.graph import Graph
from ldrdeploy.targets.android import classes

_TEXTS = ("AndroidManifest.xml", "proguard.txt")


def write(graph: Graph, packaging: Packaging, folder: Path, libraries: list[Path]) -> None:
    members = {
        **{name: sources.render(f"android/{name}", graph, packaging).encode() for name in _TEXTS},
        "R.txt": b"",
        "classes.jar": zipped(classes.class_files(packaging)),
        **{_member(library): library.read_bytes() for library in libraries},
    }
    aar = _path(folder, packaging)
    aar.write_bytes(zipped(members))
    aar.with_name(f"{aar.stem}-sources.jar").write_bytes(zipped(classes.source_files(packaging)))
    sources.write("android/ldrnet.pom.jinja", graph, packaging, folder)


def faults(folder: Path, packaging: Packaging, libraries: list[Path]) -> Iterator[str]:
    """Describe each fault of the AAR.

    Apps load the libraries inside the AAR, so these must equal the ones beside it, which the gate
    checked.
    """
    path = _path(folder, packaging)
    main_class = sources.renamed("org/ldrdeploy/ldrnet/LDRNet.class", packaging)
    try:
        with ZipFile(path) as aar:
            members = {name: aar.read(name) for name in aar.namelist()}
        with ZipFile(io.BytesIO(members.get("classes.jar", zipped({})))) as jar:
            names = {*members, *jar.namelist()}
    except (OSError, BadZipFile):
        yield f"{path.name} is missing or damaged."
        return
    yield from (f"{path.name} lacks {name}." for name in (*_TEXTS, main_class) if name not in names)
    for library in filter(Path.is_file, libraries):
        if members.get(_member(library)) != library.read_bytes():
            yield f"{path.name} does not hold {library.relative_to(folder)} as it is beside it."


def zipped(members: Mapping[str, bytes]) -> bytes:
    """A reproducible zip archive.

    It has fixed dates, and no compression, since different versions of zlib give different bytes.
    """
    with ZipFile(data := io.BytesIO(), "w") as archive:
        for name in sorted(members):
            entry = ZipInfo(name, (1980, 2, 1, 0, 0, 0))
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, members[name])
    return data.getvalue()


def _path(folder: Path, packaging: Packaging) -> Path:
    return folder / f"{packaging.name.lower()}.aar"


def _member(library: Path) -> str:
    return f"jni/{library.parent.name}/{library.name}"
