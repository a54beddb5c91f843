"""Gives the Java API the user's package and class names, without needing a JDK.

targets/android/classes.jar is precompiled from the sources beside it. A class file stores every
name as a string in its constant pool and refers to it by index, so only those strings need to
change.
"""

import struct
from zipfile import ZipFile

from ldrdeploy.codegen.library.sources import renamed
from ldrdeploy.core.packaging import Packaging
from ldrdeploy.core.resources import TARGET_SOURCES

COMPILED = TARGET_SOURCES / "android" / "classes.jar"
SOURCES = TARGET_SOURCES / "android" / "java"

_TEXT = 1
_WIDE = (5, 6)
"""The tags of long and double constants, which take two slots of the constant pool."""
_SIZES = {3: 4, 4: 4, 5: 8, 6: 8, 7: 2, 8: 2, 9: 4, 10: 4, 11: 4, 12: 4, 15: 3, 16: 2, 18: 4}
"""For every other constant tag of Java 8, the number of bytes that follow the tag."""


def class_files(packaging: Packaging) -> dict[str, bytes]:
    with ZipFile(COMPILED) as jar:
        return {
            renamed(name, packaging): _renamed_class(jar.read(name), packaging)
            for name in jar.namelist()
        }


def source_files(packaging: Packaging) -> dict[str, bytes]:
    texts = {path.relative_to(SOURCES): path.read_text("utf-8") for path in SOURCES.rglob("*.java")}
    return {
        renamed(path.as_posix(), packaging): renamed(text, packaging).encode()
        for path, text in texts.items()
    }


def _renamed_class(code: bytes, packaging: Packaging) -> bytes:
    (count,) = struct.unpack_from(">H", code, 8)
    parts, at, number = [code[:10]], 10, 1
    while number < count:
        tag = code[at]
        if tag == _TEXT:
            end = at + 3 + struct.unpack_from(">H", code, at + 1)[0]
            text = renamed(code[at + 3 : end].decode("latin-1"), packaging).encode("latin-1")
            parts.append(struct.pack(">BH", tag, len(text)) + text)
        else:
            end = at + 1 + _SIZES[tag]
            parts.append(code[at:end])
        at, number = end, number + 1 + (tag in _WIDE)
    return b"".join([*parts, code[at:]])
