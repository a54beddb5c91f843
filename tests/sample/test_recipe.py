# ruff: noqa: E402
from itertools import islice

import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="the recipe needs PyTorch: pip install '.[train]'")

from click.testing import CliRunner

from calibration import loss, views
from calibration.__main__ import main
from calibration.augment import augment
from calibration.export import export
from calibration.network import Design, LDRNet, outputs
from calibration.optimizer import Optimizer
from calibration.scaffold import Scaffold, coverage
from calibration.training import Schedule
from ldrdeploy.core.errors import InputError
from ldrdeploy.data import load_dataset
from ldrdeploy.data.masks import draw_mask
from ldrdeploy.graph.export import FloatRunner
from ldrdeploy.importer import import_model
from ldrdeploy.sample import paint, write_sample

QUAD = torch.tensor([[[0.3, 0.2], [0.25, 0.8], [0.7, 0.75], [0.6, 0.25]]])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    torch.set_num_threads(1)


def test_the_default_network_has_the_papers_size():
    network = LDRNet(Design())
    statistics = sum(buffer.numel() for buffer in network.buffers() if buffer.ndim)
    weights = sum(parameter.numel() for parameter in network.parameters())
    borders = sum(parameter.numel() for parameter in network.heads["borders"].parameters())
    assert borders == 245_952
    # The paper's model has one more class than this one.
    assert weights + statistics + 1281 == 670_251


def test_edges_are_divided_in_the_authors_order():
    square = torch.tensor([[0.0, 0], [0, 3], [3, 3], [3, 0]])
    borders = [[0, 1], [1, 3], [3, 2], [2, 0], [0, 2], [2, 3], [3, 1], [1, 0]]
    assert loss.divide_edges(square, 12).tolist() == square.tolist() + borders


def test_line_loss_of_a_bent_and_of_an_unevenly_divided_edge():
    points = loss.divide_edges(torch.tensor([[0.0, 0], [0, 2], [2, 2], [2, 0]]), 8)
    assert loss.line_loss(points) == 0
    points[4] = torch.tensor([1.0, 1])  # A right angle between two equal segments.
    assert loss.line_loss(points) == pytest.approx(0.0032 * 1 / 4)
    points[4] = torch.tensor([0, 0.5])  # Straight, with segments of 0.5 and 1.5.
    assert loss.line_loss(points) == pytest.approx(0.0032 * 1 / 4)


def test_a_frame_without_a_document_costs_only_its_cross_entropy():
    heads = {"corners": torch.rand(1, 8), "turns": torch.rand(1, 4), "logits": torch.zeros(1, 2)}
    assert loss.total_loss(heads, QUAD, torch.tensor([0])) == pytest.approx(0.32 * np.log(2))


@pytest.mark.parametrize("turn", range(4))
def test_corners_may_start_anywhere_only_if_a_head_says_where(turn):
    heads = {"corners": QUAD.roll(turn, 1).flatten(1), "logits": torch.tensor([[0.0, 30]])}
    right, wrong = (
        heads | {"turns": 30 * torch.eye(4)[None, choice]} for choice in (turn, turn - 1)
    )
    alone, told, misled = (
        loss.total_loss(one, QUAD, torch.tensor([1])) for one in (heads, right, wrong)
    )
    assert (alone > 0.5) == (turn != 0)
    assert (told, misled) == pytest.approx((0, 0.1 * 30), abs=1e-5)
    torch.testing.assert_close(outputs(right)["corners"], QUAD.flatten(1))


@pytest.mark.parametrize("seed", range(40))
def test_corners_follow_the_augmented_image(seed):
    frame = np.zeros((160, 200, 3), np.uint8)
    sheet = paint.canvas((50, 50), (255, 255, 255))
    sheet[:12, :12] = 255, 0, 0
    paint.paste(frame, sheet, QUAD[0].numpy() * (200, 160))
    view, corners = augment(np.random.default_rng(seed), frame, QUAD[0].numpy(), (128, 96))

    red, inside = view[..., 0].astype(int), draw_mask(corners, (128, 96))
    seen = red > np.median(red[~inside]) + 40
    assert (seen & inside).sum() / (seen | inside).sum() > 0.92
    x, y = ((0.88 * corners + 0.12 * corners[[2, 3, 0, 1]]) * (128, 96)).astype(int).T
    assert view[y, x].sum(1).argmin() == 0


def test_the_scaffold_knows_where_the_document_lies():
    drawn = draw_mask(QUAD[0].numpy(), (56, 40))
    assert np.count_nonzero((coverage(QUAD, 40, 56)[0] > 0.5).numpy() != drawn) <= 2


def test_frozen_batch_norm_folds_into_the_filters():
    layer, images = LDRNet(Design(width=0.1)).stem, torch.rand(4, 3, 16, 16)
    for _ in range(5):
        layer(images)
    layer.eval()
    expected = layer.norm(layer.filters(images)).clamp(0, 6)
    torch.testing.assert_close(layer(images), expected)


def test_only_a_fresh_network_starts_on_small_views():
    sizes = [Schedule((224, 224), 1).size_at(done) for done in (0, 0.3, 0.7)]
    assert sizes == [[128, 128], [160, 160], [224, 224]]
    assert Schedule((224, 200), 1, fresh=False).size_at(0) == [224, 200]


def test_the_optimizer_fits_a_batch():
    network, scaffold = LDRNet(Design(width=0.1, points=12)), Scaffold(0.1)
    optimizer = Optimizer(network.to(memory_format=torch.channels_last), scaffold)
    before = [parameter.clone() for parameter in optimizer.parameters]
    images, corners = torch.rand(4, 3, 64, 64), QUAD + 0.2 * torch.randn(4, 1, 2)
    classes, losses = torch.tensor([1, 1, 1, 0]), []
    for _ in range(40):
        maps = network.maps(images)
        losses.append(loss.total_loss(network.answer(maps), corners, classes))
        objective = losses[-1] + scaffold.loss(maps, corners, classes)
        optimizer.step(torch.autograd.grad(objective, optimizer.parameters), 0.3)
    assert losses[-1] < 0.4 * losses[0]
    assert not any(map(torch.equal, before, optimizer.parameters))


def test_views_are_seeded_and_follow_a_change_of_size():
    source = views.Views(None, batch=3, seed=0)
    source.size[:] = 70, 35
    batches = iter(source)
    rgb, corners, classes = next(batches)
    assert (rgb.shape, corners.shape, classes.shape) == ((3, 35, 70, 3), (3, 4, 2), (3,))
    np.testing.assert_array_equal(next(iter(source))[0], rgb)
    source.size[:] = 32, 64
    assert [batch[0].shape for batch in islice(batches, 2)] == [(3, 64, 32, 3)] * 2


@pytest.mark.parametrize("turns", [False, True])
def test_a_fused_network_exports_what_the_importer_reads(turns, tmp_path):
    network = LDRNet(Design(width=0.1, points=20, classes=3, fusion=True, turns=turns))
    if turns:  # An untrained head favours no order.
        network.heads["turns"].bias.data[1] = 1
    for _ in range(60):
        network(torch.rand(2, 3, 32, 64))
    export(network, (64, 32), tmp_path / "model.onnx", "")
    imported = import_model(tmp_path / "model.onnx")
    rgb = np.random.default_rng(0).integers(0, 256, (32, 64, 3), np.uint8)
    corners, _, logits = network(torch.tensor(rgb).permute(2, 0, 1)[None] / 255)
    found = FloatRunner(imported.graph)(rgb)

    assert imported.summary.pruned_parameters == 32 * 1281
    np.testing.assert_allclose(found["corners"], corners[0].detach(), atol=1e-4 if turns else 1e-5)
    np.testing.assert_allclose(found["scores"], logits[0].detach(), atol=1e-5)
    assert b"network.py" not in (tmp_path / "model.onnx").read_bytes()


def test_the_command_trains_on_labelled_frames(tmp_path):
    write_sample(tmp_path, 0, 6, "plain")
    assert len(views.labelled(load_dataset(tmp_path / "labels.csv"), (64, 64))) == 6
    flags = "--width 0.1 --points 4 --size 64 64 --minutes 0.03 --batch 4 --start random"
    arguments = [str(tmp_path / "out.onnx"), "--data", str(tmp_path / "labels.csv"), *flags.split()]
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)

    assert "100%" in result.output
    assert import_model(tmp_path / "out.onnx").summary.input_size == (64, 64)
    for again, message in (
        (arguments, "out.onnx exists"),
        ([str(tmp_path / "wide.onnx"), "--start", str(tmp_path / "out.pt")], "gave no weights"),
    ):
        with pytest.raises(InputError, match=message):
            CliRunner().invoke(main, again, catch_exceptions=False)
