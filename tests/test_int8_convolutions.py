"""The int8 form of a convolutional encoder, on small networks whose weights are known."""

from unittest import mock

import numpy as np
import pytest
import torch
from onnxscript import ir
from torch import nn

from ncg_sdk.sessions import open_cpu
from ncg_training.int8 import kernels
from ncg_training.int8.convolutions import measure_ranges, quantise_convolutions
from ncg_training.int8.editing import array, is_constant, load, save
from ncg_training.int8.factors import factorise
from ncg_training.int8.stem import fold_stem
from ncg_training.onnx_files import export_module

WIDTH, RANK = 96, 12
IMAGES = np.random.default_rng(0).integers(0, 256, (16, 13, 13, 3), np.uint8)
SHAPES = [
    {"kernel_size": (3, 3), "padding": 1},
    {"kernel_size": (3, 3), "padding": 1, "stride": 2, "bias": False},
    {"kernel_size": (1, 1), "stride": 2},
    {"kernel_size": (5, 2), "padding": (2, 0), "stride": (1, 2)},
]


class Network(nn.Sequential):
    """Gives every position of its last map, so that a wrong border shows."""

    def forward(self, image):
        mean, std = torch.tensor([[120.0, 110, 100], [60, 50, 70]])[..., None, None]
        return super().forward((image.permute(0, 3, 1, 2).float() - mean) / std).flatten(1)


def exported(path, *layers):
    network = Network(*(part for layer in (nn.Conv2d(3, WIDTH, 3), *layers) for part in (layer, nn.ReLU())))
    export_module(network, {"image": torch.tensor(IMAGES[:2])}, ["features"], path)
    return path


def of_low_rank(**shape):
    layer = nn.Conv2d(WIDTH, WIDTH, **shape)
    rows, columns = shape["kernel_size"]
    kernel = torch.einsum("orh,riw->oihw", torch.randn(WIDTH, RANK, rows), torch.randn(RANK, WIDTH, columns))
    layer.weight.data = kernel / kernel[0].norm()
    return layer


def convolutions(model):
    return [node for node in ir.load(model).graph if node.op_type == "Conv"]


def error(model, exact, images=IMAGES):
    features, expected = (open_cpu(path).run(None, {"image": images})[0] for path in (model, exact))
    return np.linalg.norm(features - expected) / np.linalg.norm(expected)


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """In fp32, factorised, and then quantised. Only its four kernels of low rank are worth splitting."""
    torch.manual_seed(0)
    folder, dense = tmp_path_factory.mktemp("convolutions"), nn.Conv2d(WIDTH, WIDTH, 3, padding=1)
    dense.weight.data[5], dense.bias.data[5] = 0, 0.5  # Weight decay leaves such channels.
    unsplittable = [
        dense,
        nn.Conv2d(WIDTH, WIDTH, 3, padding=1, groups=WIDTH),
        nn.Conv2d(WIDTH, WIDTH, 3, padding=1, groups=2),
        of_low_rank(kernel_size=(3, 3), padding=2, dilation=2),
    ]
    exact = exported(folder / "exact.onnx", *unsplittable, *(of_low_rank(**shape) for shape in SHAPES))
    factorise(exact, IMAGES, form := folder / "factorised.onnx")
    ranges = [(2 * low, 2 * high) for low, high in measure_ranges(exact, IMAGES)]
    quantise_convolutions(exact, form, ranges, IMAGES, int8 := folder / "int8.onnx")
    return exact, form, int8


def test_kernels_of_low_rank_are_split_without_loss_and_no_others(mixed):
    exact, factorised, _ = mixed
    assert len(convolutions(factorised)) == len(convolutions(exact)) + len(SHAPES)
    assert error(factorised, exact) < 1e-4


def test_rounding_moves_the_features_little(mixed):
    exact, _, int8 = mixed
    assert 1e-4 < error(int8, exact) < 0.05


def test_kernels_use_more_than_seven_bits_but_cannot_saturate(mixed):
    for node in convolutions(mixed[-1]):
        levels = array(node.inputs[1].producer().inputs[0]).astype(int)
        taps = levels.transpose(2, 3, 1, 0).reshape(-1, len(levels))
        pairs = taps[: len(taps) // 2 * 2].reshape(-1, 2, len(levels))
        assert 255 * np.abs(pairs.sum(1)).max() < 2**15
        assert np.abs(levels).max() > 64


@pytest.mark.parametrize(
    ("shape", "channels"),
    [
        ({"kernel_size": 7, "stride": 2, "padding": 3}, 12),
        ({"kernel_size": (3, 5), "stride": 2, "padding": (1, 2), "bias": False}, 12),
        ({"kernel_size": (4, 2), "stride": 2, "padding": (1, 0)}, 12),
        ({"kernel_size": 3, "stride": 2}, 3),
        ({"kernel_size": 3, "stride": 2, "padding": 2, "dilation": 2}, 3),
    ],
)
def test_a_stem_that_halves_the_image_is_folded_without_loss(shape, channels, tmp_path):
    images, exact, folded = IMAGES[:, :12, :10].copy(), tmp_path / "exact.onnx", tmp_path / "folded.onnx"
    export_module(Network(nn.Conv2d(3, 8, **shape)), {"image": torch.tensor(images[:2])}, ["features"], exact)
    fold_stem(model := load(exact))
    save(model, folded)
    assert [array(node.inputs[1]).shape[1] for node in convolutions(folded)] == [channels]
    assert error(folded, exact, images) < 1e-5


@pytest.mark.parametrize(
    ("shape", "stacked"),
    [
        ({"kernel_size": 1}, True),
        ({"kernel_size": (1, 3), "padding": (0, 1), "stride": 2}, True),
        ({"kernel_size": 2, "stride": 2}, True),
        ({"kernel_size": 3, "stride": 2}, False),
        ({"kernel_size": 1, "stride": 3}, False),
        ({"kernel_size": 1, "padding": (1, 0)}, False),
        ({"kernel_size": (3, 1), "padding": (1, 0)}, False),
    ],
)
def test_small_maps_are_stacked_only_where_no_image_could_sway_the_next(shape, stacked, tmp_path, monkeypatch):
    images = IMAGES[:, :12, :10].copy()
    network, exact = Network(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Conv2d(8, 8, **shape)), tmp_path / "exact.onnx"
    export_module(network, {"image": torch.tensor(images[:2])}, ["features"], exact)
    ranges = measure_ranges(exact, images)
    quantise_convolutions(exact, exact, ranges, images, int8 := tmp_path / "int8.onnx")
    monkeypatch.setattr("ncg_training.int8.convolutions.stack_small_maps", lambda _: None)
    quantise_convolutions(exact, exact, ranges, images, by_image := tmp_path / "by_image.onnx")
    assert (len(ir.load(int8).graph) > len(ir.load(by_image).graph)) == stacked
    assert error(int8, by_image, images) == 0


def test_rounding_errors_cancel_along_channels_rows_and_columns(tmp_path):
    """In smooth grey images, all of a kernel's inputs vary together."""
    torch.manual_seed(0)
    waves = np.random.default_rng(0).normal(0, 0.2, (16, 3)) @ np.r_[np.indices((40, 40)).reshape(2, -1), [[9] * 1600]]
    images = np.uint8(120 + 100 * np.sin(waves)).reshape(16, 40, 40, 1).repeat(3, 3)
    exact, rounded = tmp_path / "exact.onnx", tmp_path / "rounded.onnx"
    export_module(Network(nn.Conv2d(3, 32, (3, 5))), {"image": torch.tensor(images[:2])}, ["features"], exact)
    errors = []
    for rounding in (kernels.round_together, lambda wanted, _: np.rint(wanted)):
        with mock.patch.object(kernels, "round_together", rounding):
            kernels.round_kernels((model := load(exact)).graph, exact, images)
        save(model, rounded)
        errors.append(error(rounded, exact, images))
    assert errors[0] < errors[1] / 3


@pytest.mark.parametrize(("side", "within"), [(18, 0.95), (19, 0.5)])
def test_a_small_maps_range_holds_more_of_the_images(side, within, tmp_path):
    torch.manual_seed(0)
    images, exact = np.random.default_rng(0).integers(0, 256, (40, side, side, 3), np.uint8), tmp_path / "exact.onnx"
    export_module(Network(nn.Conv2d(3, 8, 3)), {"image": torch.tensor(images[:2])}, ["features"], exact)
    (low, high), maps = measure_ranges(exact, images)[-1], open_cpu(exact).run(None, {"image": images})[0]
    assert (maps.min(1) >= low).mean() == (maps.max(1) <= high).mean() == within


def test_a_folded_stem_reads_each_pixel_unrounded(tmp_path):
    images, exact = IMAGES[:, :12, :10] // 2, tmp_path / "exact.onnx"
    export_module(Network(nn.Conv2d(3, 8, 3, 2, 1)), {"image": torch.tensor(images[:2])}, ["features"], exact)
    quantise_convolutions(exact, exact, measure_ranges(exact, images), images, int8 := tmp_path / "int8.onnx")
    (stem,) = convolutions(int8)
    assert [array(part).item() for part in stem.inputs[0].producer().inputs[1:]] == [1, 0]


def test_a_constant_input_is_no_obstacle_to_splitting(tmp_path):
    torch.manual_seed(0)
    flat = nn.Conv2d(WIDTH, WIDTH, 1, groups=WIDTH)
    flat.weight.data[:], flat.bias.data[:] = 0, 3 * torch.rand(WIDTH)
    exact = exported(tmp_path / "exact.onnx", flat, of_low_rank(kernel_size=(1, 1)))
    factorise(exact, IMAGES, tmp_path / "factorised.onnx")
    assert error(tmp_path / "factorised.onnx", exact) < 1e-3


def test_kernels_of_one_dimension_stay_in_fp32(tmp_path):
    exact = exported(tmp_path / "exact.onnx", nn.Sequential(nn.Flatten(2), nn.Conv1d(WIDTH, 8, 3)))
    factorise(exact, IMAGES, form := tmp_path / "factorised.onnx")
    quantise_convolutions(exact, form, measure_ranges(exact, IMAGES), IMAGES, tmp_path / "int8.onnx")
    assert [is_constant(node.inputs[1]) for node in convolutions(tmp_path / "int8.onnx")] == [False, True]
