"""Runs the manual: each page's commands and Python in order, in a miniature project.

The tiny model also stands in for the sample. A command for a phone or another host is only parsed.
"""

import os
import re
import shlex
import shutil
from pathlib import Path

import click
import cv2
import pytest
from click.testing import CliRunner

from ldrdeploy import sample
from ldrdeploy.cli import main
from ldrdeploy.cli.group import COMMANDS
from ldrdeploy.devices import qemu
from ldrdeploy.pipeline import release as pipeline
from tests.release.project import copy_project, write_project

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def blocks(page):
    return re.findall(
        r"^```(sh|python|toml)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL
    )


def commands(script):
    """The words of each `cd`, and of each call of ldrdeploy, whatever launches it."""
    for line in re.split(r"\n|&&", script.replace("\\\n", " ")):
        words = shlex.split(re.split(r" [>|] ", line)[0], comments=True)
        starts = [i for i, word in enumerate(words[:-1]) if Path(word).name == "ldrdeploy"]
        if starts and words[starts[-1] + 1] in COMMANDS:
            yield words[starts[-1] + 1 :]
        elif words[:1] == ["cd"]:
            yield words


def run_command(words):
    if words[0] == "cd":
        return Path(words[1]).is_dir() and os.chdir(words[1])
    line, command = " ".join(words), main.get_command(click.Context(main), words[0])
    _, extra, _ = command.make_parser(click.Context(command)).parse_args(words[1:])
    assert not extra, line
    absent = "adb:|ios:|ssh:|--adb-server|--seconds" + (
        "" if qemu.emulator("aarch64") else "|qemu:"
    )
    if re.search(absent, line) or words[0] == "devices":
        return
    result = CliRunner().invoke(main, words)
    # On a busy machine, a verdict on times may be any of the three.
    timed = "local" in line and re.search("--baseline|--max-latency-ms", line)
    decided = timed and re.search("PASSED|FAILED|UNDECIDED", result.stdout)
    assert result.exit_code == 0 or decided, f"ldrdeploy {line}\n{result.output}"


def check_configuration(text, scratch):
    scratch.write_text(text)
    result = CliRunner().invoke(main, ["release", "--config", str(scratch), "--help"])
    assert result.exit_code == 0, result.output


def write_tiny_sample(folder):
    write_project(folder)
    (folder / "ldrdeploy.toml").write_text('data = "labels.csv"\ncalibration = "calibration"\n')


@pytest.fixture
def workspace(tmp_path_factory, tmp_path, monkeypatch):
    monkeypatch.chdir(copy_project(tmp_path_factory, tmp_path))
    for module in (sample, pipeline):
        monkeypatch.setattr(module, "write_sample", write_tiny_sample)
    shutil.copytree("release", "baseline")
    images = [cv2.imread(str(path)) for path in sorted(Path("frames").iterdir())]
    cv2.imwrite("photo.jpg", images[0])
    video = cv2.VideoWriter("clip.mp4", cv2.VideoWriter.fourcc(*"mp4v"), 10, images[0].shape[1::-1])
    for image in images:
        video.write(image)
    video.release()
    return tmp_path


@each_page
def test_what_the_page_shows_works(page, workspace):
    names = {}
    for language, text in blocks(page):
        if language == "python":
            exec(compile(text, str(page), "exec"), names)
        elif language == "toml":
            check_configuration(text, workspace / "shown.toml")
        else:
            for words in commands(text):
                run_command(words)


@each_page
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_manual_names_every_flag():
    manual, context = "\n".join(page.read_text() for page in PAGES), click.Context(main)
    flags = {
        flag
        for name in COMMANDS
        for parameter in main.get_command(context, name).params
        for flag in parameter.opts
        if flag.startswith("--")
    }
    assert sorted(flag for flag in flags if not re.search(rf"{flag}(?![\w-])", manual)) == []
