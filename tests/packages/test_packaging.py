"""Names, and building the same bytes anywhere."""

import os
import sys

import pytest

from ldrdeploy.core.errors import InputError
from ldrdeploy.core.packaging import Packaging
from ldrdeploy.records.release import list_files
from tests.packages.programs import run


def test_another_process_builds_the_same_bytes_elsewhere_with_no_tools(mask_release, tmp_path):
    (temporary := tmp_path / "t é").mkdir()
    changes = {"PATH": "", "PYTHONHASHSEED": "7", "TZ": "Asia/Tokyo", "TMPDIR": str(temporary)}
    command = [sys.executable, "-m", "ldrdeploy", "compile", mask_release.folder, "--no-cache"]
    run(*command, "--out", "a; b", cwd=tmp_path, env=os.environ | changes)
    for target in ("android", "linux"):
        first, second = (
            {name: path.read_bytes() for name, path in list_files(folder / target).items()}
            for folder in (mask_release.folder, tmp_path / "a; b")
        )
        assert len(first) > 5 and first == second


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *(("name", bad) for bad in ("", "my net", "2net", "Résumé", "a\n", "../x", "x" * 65)),
        *(("name", taken) for taken in ("Frame", "document", "C", "class", "Native", "Foundation")),
        *(("version", bad) for bad in ("", '1"', "1<2", "1 0", "*/", "{{7}}", "1\n", "-1")),
        *(
            ("java_package", bad)
            for bad in ("app", "a..b", "a.b.", "a.new", "a.2b", "java.x", "a/b.c")
        ),
    ],
)
def test_what_cannot_stand_in_code_is_refused(field, value):
    with pytest.raises(InputError, match=f"--{field.replace('_', '-')} "):
        Packaging(**{field: value})


def test_the_java_package_follows_the_name():
    assert Packaging(name="CardNet").java_package == "org.ldrdeploy.cardnet"
