import onnx
import pytest

from ldrdeploy.importer import ModelOptions, import_model


@pytest.fixture
def imported(tmp_path):
    """Saves a model, and imports it with the given options."""

    def save_and_import(model, **options):
        onnx.save(model, tmp_path / "model.onnx")
        return import_model(tmp_path / "model.onnx", ModelOptions(**options))

    return save_and_import
