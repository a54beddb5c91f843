"""The Android package under real Gradle and the real Kotlin compiler.

These take over a minute, so they run only with ANDROID_TOOLS=1.
"""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.packages.programs import Jvm, from_docs, needs, run

HERE = Path(__file__).parent

pytestmark = pytest.mark.skipif(not os.getenv("ANDROID_TOOLS"), reason="needs ANDROID_TOOLS=1")


def test_gradle_resolves_the_maven_folder_through_a_library_module(release, tmp_path):
    """The modules are plain Java ones, since the Android Gradle Plugin needs the network."""
    needs("gradle")
    shutil.copytree(release.folder / "android/maven", tmp_path / "maven")
    files = {
        "settings.gradle.kts": from_docs("android.md", "kts") + 'include("app", "library")',
        "library/build.gradle": """
            plugins { id 'java-library' }
            dependencies { implementation 'org.ldrdeploy.ldrnet:ldrnet:1.0.0' }""",
        "app/build.gradle": """
            plugins { id 'java' }
            dependencies { implementation project(':library') }
            tasks.register('gather', Copy) { from configurations.runtimeClasspath; into 'found' }
        """,
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    run("gradle", "--offline", "--no-daemon", "-g", tmp_path / "home", "gather", cwd=tmp_path)
    found = tmp_path / "app/found/ldrnet-1.0.0.aar"
    assert found.read_bytes() == (release.folder / "android/ldrnet.aar").read_bytes()


def test_kotlin_compiles_the_docs_and_knows_what_can_be_null(release, tmp_path):
    needs("kotlinc", "javac")
    jvm = Jvm(tmp_path, release.folder / "android/ldrnet.aar")
    jvm.compile(*HERE.glob("android/*/*.java"), *HERE.glob("androidx/camera/*/*.java"))
    (tmp_path / "Scanner.kt").write_text(from_docs("android.md", "kotlin"))
    (tmp_path / "Wrong.kt").write_text(
        "fun first(one: org.ldrdeploy.ldrnet.Document) = one.homography().size\n"
        "fun second(one: org.ldrdeploy.ldrnet.LDRNet) = one.locate(null)\n"
    )
    command = ["kotlinc", "-cp", jvm.class_path, "Scanner.kt", "Wrong.kt"]
    lines = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True
    ).stderr.splitlines()
    errors = [line.split(":")[:2] for line in lines if "error:" in line]
    assert errors == [["Wrong.kt", "1"], ["Wrong.kt", "2"]]
