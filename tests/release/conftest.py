import pytest

from tests.release.project import copy_project


@pytest.fixture
def project(tmp_path_factory, tmp_path, monkeypatch):
    """The current folder: a copy of the miniature project and its release."""
    monkeypatch.chdir(copy_project(tmp_path_factory, tmp_path))
    return tmp_path
