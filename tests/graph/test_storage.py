import json
import zipfile

import numpy as np
import pytest

from ldrdeploy.core.errors import InputError
from ldrdeploy.graph import reference, storage
from tests.graph.examples import RGB, quantized_block


def test_a_quantized_graph_comes_back_exactly(tmp_path):
    graph = quantized_block()
    storage.save_graph(graph, tmp_path / "first")
    loaded = storage.load_graph(tmp_path / "first")
    storage.save_graph(loaded, tmp_path / "second")

    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()
    assert repr(loaded) == repr(graph)
    for name, tensor in reference.run(graph, RGB).items():
        np.testing.assert_array_equal(reference.run(loaded, RGB)[name], tensor, strict=True)


def test_another_format_is_named(tmp_path):
    with zipfile.ZipFile(tmp_path / "graph", "w") as archive:
        archive.writestr("graph.json", json.dumps({"format": 2}))
    with pytest.raises(InputError, match="has format 2, and this ldrdeploy reads format 1"):
        storage.load_graph(tmp_path / "graph")


@pytest.mark.parametrize("damage", [lambda b: b[:-100], lambda b: b.replace(b"Conv", b"Cons")])
def test_a_damaged_file_is_refused(tmp_path, damage):
    path = tmp_path / "graph"
    storage.save_graph(quantized_block(), path)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match="not a whole ldrdeploy graph"):
        storage.load_graph(path)
