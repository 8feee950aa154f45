"""The int8 form of a transformer, on a very small random one with the outliers that trained ones have."""

from types import SimpleNamespace

import numpy as np
import pytest
import timm
import torch
from onnxscript import ir

import ncg_sdk
import ncg_training
from helpers import COLOURS, paint
from ncg_sdk.images import Preprocessing, decode
from ncg_sdk.runtime import cosine_distance
from ncg_sdk.sessions import open_cpu
from ncg_training import pipeline
from ncg_training.encoders import Encoder
from ncg_training.int8 import earn_by_measurement, selection, transformers
from ncg_training.int8.candidates import transformer
from ncg_training.int8.editing import ONNXRUNTIME, Before, array, constant, save
from ncg_training.int8.gates import floor_of
from ncg_training.int8.merging import merged
from ncg_training.int8.moments import Moments
from ncg_training.int8.patches import _dithered
from ncg_training.int8.products import quantise_products
from test_training import Recording

SIZE, PATCH, DEPTH = 48, 8, 3
IMAGES = np.stack([decode(paint(colour), Preprocessing(SIZE)) for colour in COLOURS.values()])


def random_encoder(folder, gate, first_mlp=lambda _: None):
    torch.manual_seed(0)
    shape = {"img_size": SIZE, "patch_size": PATCH, "depth": DEPTH, "embed_dim": 32, "num_heads": 2}
    shape["act_layer"] = gate
    config = {"input_size": (3, SIZE, SIZE), "crop_pct": 1.0}
    model = timm.create_model("vit_tiny_patch16_224", num_classes=0, pretrained_cfg_overlay=config, **shape)
    model.requires_grad_(False).pos_embed.zero_()  # Equal patches then give equal tokens.
    for block in model.blocks:
        for layer in (block.attn.qkv, block.attn.proj, block.mlp.fc1, block.mlp.fc2):
            layer.weight.normal_(std=layer.in_features**-0.5)
            layer.bias.normal_(std=0.1)
        for norm, layer in ((block.norm1, block.attn.qkv), (block.norm2, block.mlp.fc1)):
            norm.weight[3], norm.bias[7] = 60, 40
            layer.weight[:, 3] /= 60
            layer.bias -= 40 * layer.weight[:, 7]
    first_mlp(model.blocks[0].mlp)
    timm.models.save_for_hf(model, folder, model_args=shape, safe_serialization=True)
    return Encoder(str(folder))


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return random_encoder(tmp_path_factory.mktemp("vit"), "gelu")


@pytest.fixture(scope="module", params=["gelu", "quick_gelu"])
def with_each_gate(request, encoder, tmp_path_factory):
    return encoder if request.param == "gelu" else random_encoder(tmp_path_factory.mktemp("vit"), request.param)


@pytest.fixture(scope="module")
def trained(encoder, colour_data, tmp_path_factory):
    """A bundle, and what its int8 encoder was judged on."""
    judged = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(selection, "FEWEST_IMAGES", 50)
        patch.setattr(selection, "_MOST_EXTRA_FLAGS", 1)  # Paintings are so alike that any rounding looks strange.
        patch.setattr(selection, "_LEAST_SPEED_UP", 0)  # So small an encoder gains nothing.
        patch.setattr(pipeline, "earn_by_measurement", lambda *args: judged.extend(args) or earn_by_measurement(*args))
        bundle = tmp_path_factory.mktemp("int8") / "bundle"
        ncg_training.train(bundle, colour_data, encoder=encoder.name, device="cpu")
        yield SimpleNamespace(bundle=bundle, judge=lambda progress: earn_by_measurement(*judged[:-1], progress))


def encode(model, images=IMAGES):
    return open_cpu(model).run(None, {"image": images})[0]


def distance(model, encoder, images=IMAGES):
    return max(map(cosine_distance, encode(model, images), encode(encoder.path, images), strict=True))


def nodes(model, operator):
    return [node for node in ir.load(model).graph if node.op_type == operator]


def unrounded(encoder, path, merge, monkeypatch):
    monkeypatch.setattr(transformers, "quantise_products", lambda *_: None)
    monkeypatch.setattr(transformers, "quantise_patches", lambda *_: None)
    transformers.quantise_transformer(encoder.path, SIZE, path, merge)
    return path


def test_fusing_smoothing_and_dropping_tokens_change_no_feature(with_each_gate, tmp_path, monkeypatch):
    encoder = with_each_gate
    model = unrounded(encoder, tmp_path / "fp32.onnx", False, monkeypatch)
    np.testing.assert_allclose(encode(model), encode(encoder.path), atol=1e-3)
    assert len(nodes(model, "Attention")) == DEPTH
    assert ONNXRUNTIME in ir.load(model).opset_imports
    assert all(gate.inputs[0].producer().op_type == "Add" for gate in nodes(model, "Sigmoid"))  # No slope is left.
    assert len(nodes(model, "Gather")) > len(nodes(encoder.path, "Gather"))


def test_merging_loses_nothing_where_patches_repeat(encoder, tmp_path, monkeypatch):
    model = unrounded(encoder, tmp_path / "fp32.onnx", True, monkeypatch)
    mostly_flat = IMAGES.copy()
    mostly_flat[:, : SIZE - 2 * PATCH] = 255 - IMAGES[:, :1, :1]
    np.testing.assert_allclose(encode(model, mostly_flat), encode(encoder.path, mostly_flat), atol=1e-3)
    noise = np.random.default_rng(0).integers(0, 256, IMAGES.shape, np.uint8)
    assert np.abs(encode(model, noise) - encode(encoder.path, noise)).max() > 0.01


def test_the_nearest_tokens_merge_and_keep_their_length():
    x = ir.val("x", ir.DataType.FLOAT, [1, 4, 2])
    graph = ir.Graph([x], [], nodes=[end := ir.node("Identity", [x])], opset_imports={"": 20}, name="merging")
    graph.outputs.extend(merged(Before(end), x, tokens=4, kept=3))
    feed = {"x": np.float32([[[4, 3], [4, 3], [-9, 0], [3, 4]]])}
    model = ir.to_proto(ir.Model(graph, ir_version=10)).SerializeToString()
    (tokens,), (counts,) = open_cpu(model).run(None, feed)
    mean = np.array([3.5, 3.5])
    np.testing.assert_allclose(tokens, [[4, 3], 5 * mean / np.linalg.norm(mean), [-9, 0]], rtol=1e-5)
    assert counts.ravel().tolist() == [1, 2, 1]


def test_every_layer_is_quantised_and_outliers_do_no_harm(with_each_gate):
    model = transformer(with_each_gate, merge=False)
    assert len(nodes(model, "MatMulIntegerToFloat")) == 1 + 6 * DEPTH
    assert len(nodes(model, "ReduceMin")) == 1  # For the last query. Every other input has a fixed range or a floor.
    assert distance(model, with_each_gate) < 0.001


@pytest.mark.parametrize(
    ("gate", "build"),
    [(torch.nn.GELU(), lambda op, x: op.Gelu(x)), (torch.nn.SiLU(), lambda op, x: op.Mul(x, op.Sigmoid(x)))],
)
def test_a_gates_floor_is_just_below_all_that_it_gives(gate, build):
    x = ir.val("x")
    ir.Graph([x], [], nodes=[end := ir.node("Identity", [x])])
    assert 0 < gate(torch.linspace(-9, 9, 10**5)).min() - floor_of(build(op := Before(end), x)) < 0.001
    assert floor_of(op.Mul(x, op.Sigmoid(op.Neg(x)))) is None


def test_the_errors_of_nearly_silent_neurons_do_not_add_up(tmp_path, monkeypatch):
    def silence(mlp):
        mlp.fc1.weight[8:], mlp.fc1.bias[8:], mlp.fc2.weight[:4, 8:] = 0, -3, 1

    encoder = random_encoder(tmp_path / "vit", "gelu", first_mlp=silence)
    transformers.quantise_transformer(encoder.path, SIZE, dithered := tmp_path / "dithered.onnx", False)
    monkeypatch.setattr(transformers, "dither_first_gate", lambda _: None)
    transformers.quantise_transformer(encoder.path, SIZE, plain := tmp_path / "plain.onnx", False)
    assert distance(dithered, encoder) < distance(plain, encoder) / 4


def test_the_bias_makes_up_for_the_mean_error_of_the_weights(tmp_path):
    rng = np.random.default_rng(0)
    weight = rng.normal(size=(16, 8)).astype(np.float32)
    tokens = np.float32(rng.integers(60, 128, (1, 200, 16)))  # Whole steps, so that only the weights are rounded.
    x = ir.val("image", ir.DataType.FLOAT, tokens.shape)
    opsets = {"": 20, ONNXRUNTIME: 1}
    graph = ir.Graph([x], [], nodes=[end := ir.node("Identity", [x])], opset_imports=opsets, name="layer")
    op = Before(end)
    graph.outputs.append(op.Identity(product := op.MatMul(x, constant(op, weight))))
    (moments := Moments(None, with_covariance=True)).add(tokens)
    quantise_products({product.producer(): moments}, {x: 127})
    save(ir.Model(graph, ir_version=10), model := tmp_path / "layer.onnx")
    errors = (encode(model, tokens) - tokens @ weight)[0]
    assert np.abs(errors.mean(0)).max() < errors.std() / 100


@pytest.mark.parametrize("merge", [False, True])
def test_features_are_the_same_in_any_batch(encoder, merge):
    model = transformer(encoder, merge)
    images = np.concatenate([IMAGES, np.zeros_like(IMAGES[:1]), np.full_like(IMAGES[:1], 255)])
    together = encode(model, images)
    assert np.isfinite(together).all()
    np.testing.assert_array_equal(together, np.concatenate([encode(model, image[None]) for image in images]))


def test_weights_use_more_than_seven_bits_but_cannot_saturate(encoder):
    for product in nodes(transformer(encoder, merge=False), "MatMulIntegerToFloat"):
        levels = array(product.inputs[1]).astype(int)
        pairs = levels.reshape(-1, 2, levels.shape[1])
        assert 255 * max(pairs.clip(min=0).sum(1).max(), -pairs.clip(max=0).sum(1).min()) < 2**15
        assert np.abs(levels).max() > 64


def test_a_patchs_rounding_errors_cancel_over_any_flat_rectangle():
    kernel = np.random.default_rng(0).normal(0, 20, (32, 32, 50)).astype(np.float32)
    assert np.abs((_dithered(kernel) - kernel)[3:29, 5:20].sum((0, 1))).max() <= 2


def test_training_earns_int8_and_does_none_of_the_work_twice(trained):
    with ncg_sdk.load(trained.bundle, "cpu") as model:
        assert model.runtime.encoder.description == "onnxruntime int8 on cpu"
        assert model.predict(paint(COLOURS["Cool/green"], seed=90)).labels[0].id == "green"
    assert nodes(trained.bundle / "encoder.int8.onnx", "TopK")
    assert trained.judge(progress := Recording())
    assert progress.seen == ["Reading images"]


def test_a_form_that_loses_accuracy_gives_way_to_the_next_and_then_to_fp32(trained, encoder, tmp_path, monkeypatch):
    sound, ruined = transformer(encoder, merge=False), tmp_path / "ruined.onnx"
    model = ir.load(sound)
    weight = next(node for node in model.graph if node.op_type == "MatMulIntegerToFloat").inputs[1]
    weight.const_value = ir.tensor(-array(weight), name=weight.name)
    ir.save(model, ruined)

    monkeypatch.setattr(selection, "candidates", lambda *_: [lambda: ruined, lambda: sound])
    assert trained.judge(Recording()).path == sound
    monkeypatch.setattr(selection, "candidates", lambda *_: [lambda: ruined] * 2)
    assert trained.judge(progress := Recording()) is None
    assert "could cost too much top-1" in progress.seen[-1]
    assert progress.seen.count("Reading images") == 1


def test_a_form_that_cannot_be_made_or_is_no_faster_is_passed_over(trained, encoder, monkeypatch):
    sound = transformer(encoder, merge=False)
    monkeypatch.setattr(selection, "candidates", lambda *_: [lambda: 1 / 0, lambda: sound])
    assert trained.judge(progress := Recording()).path == sound
    assert "could not be made: division by zero" in progress.seen[0]
    monkeypatch.setattr(selection, "_LEAST_SPEED_UP", 1000)
    assert trained.judge(progress := Recording()) is None
    assert "no faster" in progress.seen[-1]
