"""What users may call their artifacts. The names become code, so they are checked strictly."""

import re
from dataclasses import dataclass

from ldrdeploy.core.errors import InputError

_JAVA_KEYWORDS = re.compile(
    "abstract|assert|boolean|break|byte|case|catch|char|class|const|continue|default|do|double|else"
    "|enum|extends|false|final|finally|float|for|goto|if|implements|import|instanceof|int|interface"
    "|long|native|new|null|package|private|protected|public|return|short|static|strictfp|super"
    "|switch|synchronized|this|throw|throws|transient|true|try|void|volatile|while"
)
_TAKEN = {
    "a class of the Java or Swift API": (
        "document|documentanalyzer|documentlocator|documenttracker|frame|locateddocument"
        "|locatorerror|mask|modelinfo|modelvariant|tracker"
    ),
    "a system library or header": (
        "c|m|z|dl|rt|log|android|java|jni|pthread|math|string|time|features|stddef|stdint|stdio"
        "|stdlib|planes|sampling|frame_kernels"
    ),
    "a Swift keyword or module": (
        "any|func|guard|in|init|is|let|nil|protocol|self|struct|type|var"
        "|coregraphics|coreml|corevideo|foundation|imageio|swift|vision"
    ),
    "a Java keyword": _JAVA_KEYWORDS.pattern,
}
_WORD = "[A-Za-z][A-Za-z0-9_]{0,63}"


@dataclass(frozen=True)
class Packaging:
    """The choices that shape artifacts without changing what the model computes."""

    name: str = "LDRNet"
    """The name of classes and Swift modules; in lower case, of C symbols and files."""
    version: str = "1.0.0"
    java_package: str = ""
    """By default org.ldrdeploy.<name>, so that two models' classes do not clash."""
    min_ios: int = 16
    refine: bool = True
    """Whether entry points that take a whole frame refine the corners unless told not to."""

    def __post_init__(self) -> None:
        _check_name(self.name)
        _check_version(self.version)
        if not self.java_package:
            object.__setattr__(self, "java_package", f"org.ldrdeploy.{self.name.lower()}")
        _check_java_package(self.java_package)


def _check_name(name: str) -> None:
    if not re.fullmatch(_WORD, name):
        raise InputError(
            f"--name {name!r} becomes a class and a C prefix, so it needs a letter from A to Z and "
            "then up to 63 more letters, digits or underscores, as in CardNet."
        )
    for owner, words in _TAKEN.items():
        if re.fullmatch(words, name.lower()):
            raise InputError(f"--name {name} clashes with {owner}; try {name.capitalize()}Net.")


def _check_version(version: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._+-]{0,63}", version):
        raise InputError(
            f"--version {version!r} goes into Maven coordinates and file headers, so it takes up "
            "to 64 letters, digits and . _ + -, as in 1.4.0-rc1."
        )


def _check_java_package(package: str) -> None:
    if not re.fullmatch(rf"{_WORD}(\.{_WORD}){{1,15}}", package):
        raise InputError(
            f"--java-package {package!r} needs two or more words with dots between, each a letter "
            "from A to Z and then letters, digits or underscores, as in com.example.scanner."
        )
    words = package.split(".")
    for word in words:
        if _JAVA_KEYWORDS.fullmatch(word) or words[0] == "java":
            raise InputError(f"--java-package {package} holds {word}, which Java reserves.")
