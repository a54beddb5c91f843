import onnx
import pytest

from benchmarks import models


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    stages = ((1, 16, 1, 1), (6, 16, 2, 2))
    model = models.ldrnet(0.5, (48, 32), points=4, stages=stages, features=32)
    onnx.save(model, path := tmp_path_factory.mktemp("model") / "tiny.onnx")
    return path
