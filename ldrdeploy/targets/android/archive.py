"""The AAR, and a Maven repository that holds it."""

import hashlib
import io
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from zipfile import BadZipFile, ZipFile, ZipInfo

from ldrdeploy.codegen.library import sources
from ldrdeploy.core.packaging import Packaging
from ldrdeploy.graph import Graph
from ldrdeploy.targets.android import bitmaps, classes

_TEXTS = ("AndroidManifest.xml", "proguard.txt")


def write(graph: Graph, packaging: Packaging, folder: Path, libraries: Mapping[str, Path]) -> None:
    """`libraries` has the model's library for each architecture."""
    members = {
        **{name: sources.render(f"android/{name}", graph, packaging).encode() for name in _TEXTS},
        "R.txt": b"",
        "classes.jar": zipped(classes.class_files(packaging)),
    }
    for architecture, library in libraries.items():
        members[_member(library)] = library.read_bytes()
        members[_member(library.with_name(bitmaps.library_name(packaging)))] = bitmaps.build(
            graph, packaging, architecture
        )
    aar = _path(folder, packaging)
    aar.write_bytes(zipped(members))
    aar.with_name(f"{aar.stem}-sources.jar").write_bytes(zipped(classes.source_files(packaging)))
    sources.write("android/ldrnet.pom.jinja", graph, packaging, folder)

    copies = {
        copy: original.read_bytes() for original, copy in _maven_copies(folder, packaging).items()
    }
    listing = sources.render("android/maven-metadata.xml.jinja", graph, packaging)
    copies[_maven_module(folder, packaging) / "maven-metadata.xml"] = listing.encode()
    for path, data in copies.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        checksum = hashlib.sha1(data, usedforsecurity=False).hexdigest()
        path.with_name(f"{path.name}.sha1").write_text(checksum, "ascii")


def faults(folder: Path, packaging: Packaging, libraries: Iterable[Path]) -> Iterator[str]:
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
    if (folder / "maven").exists():  # Releases of version 0.1.0 have none.
        for original, copy in _maven_copies(folder, packaging).items():
            if (
                not (original.is_file() and copy.is_file())
                or copy.read_bytes() != original.read_bytes()
            ):
                yield f"The Maven folder does not hold {original.name} as it is beside it."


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


def _maven_module(folder: Path, packaging: Packaging) -> Path:
    return folder.joinpath("maven", *packaging.java_package.split("."), packaging.name.lower())


def _maven_copies(folder: Path, packaging: Packaging) -> dict[Path, Path]:
    """The AAR, its POM and its sources, each with its place in the Maven folder."""
    name, version = packaging.name.lower(), packaging.version
    place = _maven_module(folder, packaging) / version
    endings = (".aar", ".pom", "-sources.jar")
    return {folder / f"{name}{end}": place / f"{name}-{version}{end}" for end in endings}


def _member(library: Path) -> str:
    return f"jni/{library.parent.name}/{library.name}"
