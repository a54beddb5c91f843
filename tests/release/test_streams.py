"""What reaches standard output and error. The tests of streams start a real process."""

import os
import resource
import shutil
import subprocess
import sys
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.text import Text

from ldrdeploy.core import progress
from ldrdeploy.core.text import encodable, printable
from ldrdeploy.report import terminal
from tests.release.project import contents, run

HOSTILE = "\x1b[2J\x9b\x07\nPASSED\u202e"
SHOWN = r"\x1b[2J\x9b\x07\nPASSED\u202e"
ANY_TEXT = st.text(st.characters(categories=["Cc", "Cs", "Cf", "L", "Z"]))


def process(line, **keywords):
    command = [sys.executable, "-m", "ldrdeploy", *line.split()]
    return subprocess.run(
        command, **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **keywords}
    )


def controls(text):
    return {character for character in text if unicodedata.category(character) in ("Cc", "Cs")}


@pytest.fixture
def closed_pipe():
    reading, writing = os.pipe()
    os.close(reading)
    yield writing
    os.close(writing)


@given(ANY_TEXT)
def test_any_text_becomes_one_plain_line(text):
    shown = printable(text)
    assert not controls(shown) and len(shown.splitlines()) <= 1
    assert printable(shown) == shown
    assert encodable({text: [(text,)]}) == {encodable(text): [(encodable(text),)]}
    assert encodable(text).encode().decode() == encodable(text)


def test_ordinary_text_is_left_alone():
    assert printable(text := "reçu 文書 می‌خواهم C:\\scans") == text
    assert encodable(os.fsdecode(b"re\xe7u\t")) == "re\\xe7u\t"


@pytest.mark.parametrize(
    "show",
    [
        terminal.print_line,
        lambda text: terminal.print_line(Text("", "red") + text),
        lambda text: terminal.print_table(["name"], [[text], [Text("") + text]]),
        lambda text: terminal.print_facts([(text, text)]),
        lambda text: terminal.print_notes([text]),
        progress.say,
    ],
)
def test_control_characters_are_shown_and_not_sent(show, capsys):
    show("\x1b[2J\x9b\nPASSED")
    printed = "".join(capsys.readouterr())
    assert r"\x1b[2J\x9b\nPASSED" in printed and controls(printed) == {"\n"}


def test_styles_stay_on_their_words(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    terminal.print_line(Text.assemble("\n\x1b ", ("fail", "red"), "."))
    assert capsys.readouterr().out == "\n\\x1b \x1b[31mfail\x1b[0m.\n"


@pytest.mark.parametrize(
    "words",
    [
        ["verify", "release", HOSTILE],
        ["locate", "model.onnx", f"{HOSTILE}.png"],
        ["bench", "release", "--device", HOSTILE],
        ["compare", "release", "--csv", f"{HOSTILE}.png"],
    ],
)
def test_errors_hold_no_control_characters(project, words):
    (project / f"{HOSTILE}.png").write_text("not an image")
    result = run(words, 2)
    assert r"\x9b\x07" in result.stderr and controls(result.output) == {"\n"}


def test_the_samples_folder_is_shown_as_text(monkeypatch):
    monkeypatch.setattr("ldrdeploy.sample.write_sample", lambda folder: None)
    assert run(["sample", HOSTILE]).stdout == f"Next: cd '{SHOWN}' && ldrdeploy release\n"


@pytest.mark.parametrize("encoding", ["latin-1", "ascii"])
def test_a_narrow_encoding_keeps_the_verdict(project, encoding):
    shutil.move("release", "文書")
    finished = process("verify 文書", env=os.environ | {"PYTHONIOENCODING": encoding})
    assert (finished.returncode, finished.stderr) == (0, b"")
    assert rb"\u6587\u66f8" in finished.stdout


@pytest.mark.parametrize(
    ("line", "status"),
    [("--help", 0), ("compare release", 0), ("verify release --json", 1), ("verify frames", 2)],
)
def test_a_closed_pipe_keeps_the_exit_status(project, closed_pipe, line, status):
    if status == 1:
        (project / "release/openvino/model.bin").unlink()
    assert process(line, stdout=closed_pipe, stderr=closed_pipe).returncode == status


def test_locate_stops_when_nobody_reads_unless_it_writes_pictures(project, closed_pipe):
    (project / "frames/99-last.png").write_text("not an image")
    finished = process("locate model.onnx frames", stdout=closed_pipe)
    assert (finished.returncode, finished.stderr) == (0, b"")
    assert process("locate model.onnx frames --overlays seen", stdout=closed_pipe).returncode == 2
    assert len(list(project.glob("seen/*"))) == 40


def files_of_at_most(size):
    """A write past this limit fails as one to a full disk does, with no file name."""
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("compare release --html page.html", "Error: page.html: File too large."),
        ("optimize model.onnx --out smaller", "Error: smaller, or temporary files in "),
    ],
)
def test_a_write_that_fails_names_its_path_and_leaves_nothing(project, line, named):
    before = contents(project)
    finished = process(line, preexec_fn=files_of_at_most(1000), text=True)
    assert finished.returncode == 3 and finished.stderr.startswith(named)
    assert contents(project) == before


def test_a_result_that_cannot_be_printed_is_an_error(project):
    with (project / "printed.json").open("w") as file:
        finished = process("compare release --json", stdout=file, preexec_fn=files_of_at_most(10))
    assert finished.returncode == 3
    assert finished.stderr == b"Error: standard output: File too large.\n"


def test_a_log_has_one_line_for_each_stage_and_none_for_inner_steps(capsys):
    with progress.activity("Not asked for"):
        pass
    with progress.logging_stages():
        for _ in range(2):
            with progress.activity("Quantizing"):
                list(progress.track(range(3), "Measuring ranges"))
        list(progress.track(range(3), "Scoring"))
    assert capsys.readouterr() == ("", "Quantizing...\nScoring...\n")
