"""Builds and runs programs against a release, as its users would."""

import os
import platform
import re
import shutil
import subprocess
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest

DOCS = Path(__file__).parents[2] / "docs"


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    if missing or (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        pytest.skip(f"needs x86-64 Linux with {', '.join(programs)}")


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, **options)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()
    return done.stdout.decode()


def numbers(text):
    return np.array(text.split(), float)


def from_docs(page, language):
    (code,) = re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)
    return code


def cmake(source, build, *flags):
    strict = "-DCMAKE_C_FLAGS=-Wall -Wpedantic -Werror"
    run("cmake", "-S", source, "-B", build, strict, *flags)
    run("cmake", "--build", build)


class Jvm:
    """A desktop JVM with the classes and x86-64 libraries of some AARs."""

    def __init__(self, folder, *aars):
        self.folder, self.jars = folder, [folder / aar.stem / "classes.jar" for aar in aars]
        (folder / "libraries").mkdir()
        for aar in aars:
            with ZipFile(aar) as archive:
                archive.extractall(folder / aar.stem)
            for library in (folder / aar.stem / "jni" / "x86_64").iterdir():
                shutil.copy(library, folder / "libraries")
        libc = re.search(r"/\S+/libc\.so\.6", Path("/proc/self/maps").read_text())[0]
        (folder / "libraries" / "libc.so").symlink_to(libc)

    @property
    def class_path(self):
        return os.pathsep.join(map(str, [*self.jars, self.folder / "classes"]))

    def compile(self, *sources):
        run(
            "javac",
            "--release",
            "11",
            "-cp",
            self.class_path,
            "-d",
            self.folder / "classes",
            *sources,
        )

    def run(self, *arguments, class_path=None, input=b""):
        flags = ["-Xcheck:jni", "-Xshare:auto", "-XX:TieredStopAtLevel=1", "-ea"]
        flags += ["-cp", class_path or self.class_path]
        environment = os.environ | {"LD_LIBRARY_PATH": str(self.folder / "libraries")}
        output = run("java", *flags, *map(str, arguments), input=input, env=environment)
        assert "WARNING" not in output.upper()
        return output
