"""Compiles the Java API. After changing its sources, refresh the classes that ship, with JDK 17:

python -m tests.packages.java
"""

import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from ldrdeploy.targets.android import archive, classes

STAND_INS = Path(__file__).parent
"""Holds android.* and androidx.*, to compile against and to run with."""


def compiled_jar():
    with TemporaryDirectory() as folder:
        flags = ["--release", "8", "-g", "-parameters", "-Xlint:all", "-Werror", "-implicit:none"]
        sources = sorted(classes.SOURCES.rglob("*.java"))
        subprocess.run(
            ["javac", *flags, "-sourcepath", STAND_INS, "-d", folder, *sources], check=True
        )
        paths = Path(folder).rglob("*.class")
        return archive.zipped(
            {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
        )


if __name__ == "__main__":
    classes.COMPILED.write_bytes(compiled_jar())
