import numpy as np
import onnx
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from onnx import helper, numpy_helper

from ldrdeploy.core.errors import ModelError
from ldrdeploy.importer import import_model, limits
from tests.importer.building import STEM, parse, tiny

WHOLE = tiny().SerializeToString()


@pytest.mark.parametrize(
    ("name", "content", "advice"),
    [
        ("m.onnx", b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"),
        ("m.onnx", WHOLE[: len(WHOLE) // 2], "cut off"),
        ("m.onnx", WHOLE[:-6], "cut off"),
        ("m.onnx", b"", "cut off"),
        ("m.onnx", b"<!DOCTYPE html>", "web page"),
        ("m.onnx", b"PK\x03\x04....", "Unpack"),
        ("m.tflite", b"\x20\0\0\0TFL3....", "--tflite"),
        ("m.h5", b"\x89HDF\r\n", "--keras"),
        ("m.PTH", b"PK\x03\x04....", "torch.onnx.export"),
        ("saved_model.pb", b"\x08\x01", "--saved-model"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_get_advice(tmp_path, name, content, advice):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ModelError, match=f"{name}: .*{advice}"):
        import_model(tmp_path / name)


def test_folders_and_missing_files(tmp_path):
    with pytest.raises(ModelError, match="no such file"):
        import_model(tmp_path / "model.onnx")
    with pytest.raises(ModelError, match="not a file"):
        import_model(tmp_path)
    (tmp_path / "saved_model.pb").touch()
    with pytest.raises(ModelError, match=r"SavedModel.*tf2onnx"):
        import_model(tmp_path)


def test_a_quantized_model_asks_for_the_float_one(imported):
    source = parse("a = QuantizeLinear(image, step)\n y = DequantizeLinear(a, step)", step=0.1)
    with pytest.raises(ModelError, match=r"already quantized\. Give the float model"):
        imported(source)


def test_diverged_weights_are_named(imported):
    source = tiny()
    weight = source.graph.initializer[0]
    weight.CopyFrom(numpy_helper.from_array(np.full(weight.dims, np.nan, np.float32), weight.name))
    with pytest.raises(ModelError, match="'weight_0' hold NaN"):
        imported(source)


def test_a_second_input_is_refused(imported):
    source = tiny()
    source.graph.input.append(helper.make_tensor_value_info("training", 9, []))
    with pytest.raises(ModelError, match=r"2 inputs \('image', 'training'\)"):
        imported(source)


def test_a_name_cannot_drive_the_terminal(imported):
    source = parse("y = Sin(image)")
    source.graph.node[0].name = "a\x1b[2J\nb"
    with pytest.raises(ModelError) as caught:
        imported(source)
    assert str(caught.value).isprintable()


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_a_damaged_file_is_imported_or_refused_and_never_crashes(tmp_path, data):
    body = """a = Conv<pads=[1, 1, 1, 1], strides=[2, 2]>(image, normal_2x3x1x1)
              b = MaxPool<kernel_shape=[2, 2]>(a)
              c = Concat<axis=1>(b, b)
              d = Reshape(c, row)
              y = Gemm(d, weights)"""
    model = parse(body, shape=(1, 3, 2, 2), row=[1, -1], weights=np.ones((4, 8)))
    content = bytearray(model.SerializeToString())
    content[data.draw(st.integers(0, len(content) - 1))] = data.draw(st.integers(0, 255))
    (tmp_path / "model.onnx").write_bytes(content)
    try:
        assert import_model(tmp_path / "model.onnx").graph.outputs
    except ModelError as error:
        assert "model.onnx: " in str(error)


@pytest.fixture
def external(tmp_path):
    """The path of a model whose weights lie beside it, in `weights.bin`."""
    path = tmp_path / "folder/model.onnx"
    path.parent.mkdir()
    onnx.save(tiny(), path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    return path


def relocate(path, location):
    model = onnx.load(path, load_external_data=False)
    for tensor in model.graph.initializer:
        tensor.external_data[0].value = location
    path.write_bytes(model.SerializeToString())


def test_external_data_is_read_and_hashed(external):
    before = import_model(external).summary
    weights = external.with_name("weights.bin")
    assert before.file_bytes == external.stat().st_size + weights.stat().st_size
    weights.write_bytes(bytes(4) + weights.read_bytes()[4:])
    assert import_model(external).summary.sha256 != before.sha256


@pytest.mark.parametrize("way", ["relative", "absolute", "link"])
def test_external_data_cannot_lie_outside_the_folder(external, tmp_path, way):
    outside = external.with_name("weights.bin").rename(tmp_path / "outside.bin")
    if way == "link":
        external.with_name("weights.bin").symlink_to(outside)
    else:
        relocate(external, "../outside.bin" if way == "relative" else str(outside))
    with pytest.raises(ModelError, match="outside the model's folder"):
        import_model(external)


def test_a_tensor_inside_a_function_is_confined_too(tmp_path):
    source, tensor = tiny(), onnx.TensorProto(data_location=onnx.TensorProto.EXTERNAL)
    tensor.external_data.add(key="location", value="../outside.bin")
    source.functions.add(name="f").node.append(
        helper.make_node("Constant", [], ["c"], value=tensor)
    )
    (tmp_path / "model.onnx").write_bytes(source.SerializeToString())
    with pytest.raises(ModelError, match="outside the model's folder"):
        import_model(tmp_path / "model.onnx")


def test_external_data_that_is_short_or_missing(external):
    external.with_name("weights.bin").write_bytes(bytes(100))
    with pytest.raises(ModelError, match=r"'weights\.bin' is cut off"):
        import_model(external)
    external.with_name("weights.bin").unlink()
    with pytest.raises(ModelError, match=r"'weights\.bin' is missing"):
        import_model(external)


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "model.onnx").open("wb") as sparse:
        sparse.truncate(limits.MAX_MODEL_BYTES + 1)
    with pytest.raises(ModelError, match="limit of 512 MiB"):
        import_model(tmp_path / "model.onnx")


def test_limits_on_nodes_input_and_tensors(imported):
    crowded = parse("y = Relu(image)")
    crowded.graph.node.extend([crowded.graph.node[0]] * limits.MAX_NODES)
    with pytest.raises(ModelError, match="20,001 nodes; the limit"):
        imported(crowded)
    with pytest.raises(ModelError, match="limit is 2048 a side"):
        imported(parse("y = Relu(image)", shape=(1, 3, 100_000, 100_000)))
    for body in ("y = Tile(x0, huge)", "a = ConstantOfShape(huge)\n y = Add(x0, a)"):
        with pytest.raises(ModelError, match=r"past the limit|too large"):
            imported(parse(STEM + body, huge=[1000, 1000, 1000, 1000]))
