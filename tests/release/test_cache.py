from concurrent.futures import ThreadPoolExecutor

import pytest

from ldrdeploy.core import cache as module
from ldrdeploy.core.cache import Cache


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("LDRDEPLOY_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache/stages"


def test_an_entry_is_found_by_its_inputs_and_the_tool_alone(root, monkeypatch):
    assert Cache().value(("stage", 1), int, lambda: 5) == 5
    assert Cache().value(("stage", 1), int, lambda: 6) == 5
    assert Cache().value(("stage", 2), int, lambda: 7) == 7
    assert Cache(enabled=False).value(("stage", 1), int, lambda: 8) == 8
    monkeypatch.setattr(module, "tool_fingerprint", lambda: "another")
    assert Cache().value(("stage", 1), int, lambda: 9) == 9


def test_no_damage_to_an_entry_gives_wrong_files(root):
    files = {"a/weights": b"weights" * 9, "b": b"more"}
    Cache().put(("stage",), files)
    (path,) = root.iterdir()
    whole = path.read_bytes()
    for place in range(len(whole)):
        for damaged in (whole[:place], whole[:place] + b"\xff" + whole[place + 1 :]):
            path.write_bytes(damaged)
            assert Cache().get(("stage",)) in (None, files)


def test_writers_and_readers_side_by_side_see_whole_entries(root):
    def use(number):
        Cache().put(("stage",), dict.fromkeys("ab", bytes([number]) * 100_000))
        return Cache().get(("stage",))

    with ThreadPoolExecutor(4) as pool:
        assert all(entry["a"] == entry["b"] for entry in pool.map(use, range(40)))


def test_the_cache_keeps_to_its_size(root, monkeypatch):
    monkeypatch.setattr(module, "MAX_BYTES", 25_000)
    for number in range(9):
        Cache().put(("stage", number), {"file": bytes(10_000)})
    assert len(list(root.iterdir())) == 2


def test_a_cache_that_cannot_be_written_fails_nothing(root):
    root.parent.touch()
    assert Cache().value(("stage",), int, lambda: 5) == 5
