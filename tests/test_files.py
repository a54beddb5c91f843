"""The rule for writing files, and the commands that follow it."""

import errno
from pathlib import Path

import pytest

from ldrdeploy.core.errors import InputError
from ldrdeploy.core.files import check_file, is_release, write_files
from ldrdeploy.sample import write_sample
from tests.release.project import contents, copy_project, run

OURS = {
    "summary.md": "## PASSED: a model\n\nWritten by ldrdeploy 0.1.0.\n",
    "junit.xml": '<?xml version="1.0"?>\n<testsuites name="ldrdeploy">\n</testsuites>\n',
    "page.html": "<!doctype html><footer>Written by ldrdeploy 0.1.0.</footer>\n</html>\n",
    "table.csv": "\ufeffrow,device,score,versus_row,ratio\r\n1,local,0.98,,\r\n",
    "frames.csv": "frame,subject,clip,jaccard\na.jpg,float,a,0.98\n",
}


@pytest.fixture
def project(tmp_path_factory, tmp_path, monkeypatch):
    monkeypatch.chdir(copy_project(tmp_path_factory, tmp_path))
    return tmp_path


@pytest.mark.parametrize(
    ("manifest", "ours"),
    [
        (b'{"format": 1, "tool": "ldrdeploy"}', True),
        (b'{\n  "tool": "ldrdeploy",\n  "form', True),
        (b'{"name": "My scanner app"}', False),
        (b'{"built_with": {"tool": "ldrdeploy"}}', False),
        (b'["tool"]', False),
        (b"\xff\xfe\x00", False),
        (b"", False),
    ],
)
def test_only_our_manifest_makes_a_release(tmp_path, manifest, ours):
    (tmp_path / "manifest.json").write_bytes(manifest)
    assert is_release(tmp_path) == ours


@pytest.mark.parametrize("name", OURS)
def test_our_file_is_replaced_until_it_is_edited(tmp_path, name):
    path = tmp_path / name
    path.write_text(OURS[name], "utf-8")  # As version 0.1.0 wrote it, with no checksum.
    for _ in range(2):
        check_file(path)
        write_files(tmp_path, {name: OURS[name]})
    written = path.read_bytes()
    for edited in (written + b"my note\n", written.replace(b"0", b"7", 1)):
        path.write_bytes(edited)
        with pytest.raises(InputError, match="has changed since"):
            write_files(tmp_path, {"first.md": OURS["summary.md"], name: OURS[name]})
        assert contents(tmp_path) == {name: edited}


@pytest.mark.parametrize("name", OURS)
def test_a_file_that_quotes_ours_is_the_users(tmp_path, name):
    (tmp_path / name).write_text(f"Notes\n{OURS[name]}", "utf-8")
    with pytest.raises(InputError, match="was not written by ldrdeploy"):
        check_file(tmp_path / name)


def test_an_input_is_known_under_any_name(tmp_path):
    write_files(tmp_path, OURS)
    (tmp_path / "soft").symlink_to("table.csv")
    (tmp_path / "hard").hardlink_to(tmp_path / "table.csv")
    for name in ("soft", "hard"):
        with pytest.raises(InputError, match="is an input"):
            check_file(tmp_path / name, [tmp_path / "table.csv"])


def test_a_link_is_written_through(tmp_path):
    (tmp_path / "latest.csv").symlink_to("table.csv")
    write_files(tmp_path, {"latest.csv": OURS["table.csv"]})
    assert (tmp_path / "latest.csv").is_symlink() and (tmp_path / "table.csv").is_file()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("compare copy --csv copy/results.json", "is an input"),
        ("compare copy/results.json --html ./copy/../copy/results.json", "is an input"),
        ("compare release --csv copy/results.json", "holds ldrdeploy's results"),
        ("compare release --csv labels.csv", "was not written by"),
        ("compare release --csv same --html same", "the same file"),
        ("compare release --csv link/table.csv", "in the release"),
        ("locate model.onnx frames --overlays release/seen", "in the release"),
        ("locate model.onnx frames --crops link", "in the release"),
        ("optimize model.onnx --out release/inner", "in the release"),
    ],
)
def test_a_command_that_would_lose_something_writes_nothing(project, line, cause):
    write_files(project / "copy", {"results.json": Path("release/results.json").read_text()})
    Path("link").symlink_to("release/linux")
    before = contents(project)
    assert cause in run(line, 2).stderr
    assert contents(project) == before


def test_compare_replaces_its_own_files_below_another_manifest(project):
    Path("manifest.json").write_text('{"name": "My scanner app"}')
    for _ in range(2):
        run("compare release --csv out/table.csv --html out/page.html")
    assert sorted(contents(project / "out")) == ["page.html", "table.csv"]


def test_the_sample_stays_out_of_a_release(project):
    before = contents(project)
    with pytest.raises(InputError, match="in the release"):
        write_sample(project / "release/sample", 1, 1)
    assert contents(project) == before


def test_the_sample_is_finished_after_a_write_that_was_cut_off(tmp_path, monkeypatch):
    def fill_the_disk(path, content):
        with path.open("wb") as file:
            file.write(content[:100])
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", fill_the_disk)
        with pytest.raises(InputError, match=r"cut/model\.onnx: No space left"):
            write_sample(tmp_path / "cut", 1, 1)
    for name in ("cut", "whole"):
        write_sample(tmp_path / name, 1, 1)
    assert contents(tmp_path / "cut") == contents(tmp_path / "whole")
