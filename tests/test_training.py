"""Training through the real encoder, cache and export."""

import json
import secrets
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest
from safetensors.numpy import load_file

import ncg_sdk
import ncg_training
from helpers import COLOURS, paint, paint_folders, shared
from ncg_sdk.errors import DataError, EncoderError, NcgError
from ncg_sdk.images import decode
from ncg_sdk.onnx_runtime import fp32_encoder
from ncg_sdk.runtime import cosine_distance
from ncg_training import Progress, make_recipe
from ncg_training.encoders import Encoder
from ncg_training.features import extract_features


class Recording(Progress):
    def __init__(self):
        self.seen, self.totals = [], {}

    def track(self, items, description, total=None):
        self.seen.append(description)
        self.totals[description] = total
        return items

    @contextmanager
    def step(self, description):
        self.seen.append(description)
        yield

    def note(self, message):
        self.seen.append(message)


def accuracy(model):
    cases = [(place.rpartition("/")[2], paint(colour, seed)) for place, colour in COLOURS.items() for seed in (90, 91)]
    return np.mean([model.predict(image).labels[0].id == label for label, image in cases])


def test_the_whole_method_runs_and_learns(colour_bundle, colour_model):
    manifest = colour_model.bundle.manifest
    assert accuracy(colour_model) == 1
    assert manifest.accuracy.top1 > 0.9
    assert (manifest.data.images, manifest.calibrated, manifest.recipe["intervention_rate"]) == (72, True, 0.15)
    psm, drl = (json.loads((colour_bundle / name).read_text()) for name in ("psm.json", "drl.json"))
    assert {(edge["parent"], edge["child"]): edge["weight"] for edge in psm}["Red", "crimson"] == 0.5
    assert [edge["child"] for edge in psm] == [edge["child"] for edge in drl]
    assert (load_file(colour_bundle / "weights.safetensors")["propagation.scale"] != 1).any()


def test_the_same_images_anywhere_are_not_encoded_again_and_give_the_same_bundle(
    colour_data, colour_model, tiny_encoder, tmp_path
):
    progress = Recording()
    moved = shutil.copytree(colour_data, tmp_path / colour_data.name)
    manifest = ncg_training.train(tmp_path / "out", moved, encoder=tiny_encoder, progress=progress)
    assert "Fitting the graph" in progress.seen
    assert not [line for line in progress.seen if line.startswith(("Encoding", "Exporting", "Loading"))]
    assert manifest.id == colour_model.bundle.manifest.id


def test_the_cache_is_keyed_by_content(tiny_encoder, tmp_path):
    encoder, path = Encoder(tiny_encoder), tmp_path / "photo.jpg"
    features = []
    for colour in [(1, 2, 250), (250, 2, 1)]:
        path.write_bytes(paint(colour))
        features.append(extract_features([path], encoder).features)
    assert (features[0] != features[1]).any()


def test_extraction_resumes_after_a_kill(tiny_encoder, tmp_path):
    paths = sorted(paint_folders(tmp_path, each=5, first_seed=secrets.randbits(40)).rglob("*.jpg"))  # Never cached.
    program = """
import os, pathlib, sys
from ncg_training import Progress, encoders, features

class Fatal(Progress):
    def track(self, items, description, total=None):
        for done, item in enumerate(items):
            if description == "Encoding images" and done == 10:
                os.kill(os.getpid(), 9)
            yield item

features.extract_features(list(map(pathlib.Path, sys.argv[2:])), encoders.Encoder(sys.argv[1]), progress=Fatal())
"""
    killed = subprocess.run([sys.executable, "-c", program, tiny_encoder, *paths], check=False)
    assert killed.returncode == -signal.SIGKILL
    progress = Recording()
    assert len(extract_features(paths, Encoder(tiny_encoder), progress=progress).features) == len(paths)
    assert progress.totals["Encoding images"] == len(paths) - 10


def test_splits_broken_files_and_the_papers_largest_model(tiny_encoder, tmp_path):
    paint_folders(tmp_path / "data/train", each=12)
    paint_folders(tmp_path / "data/val", each=4, first_seed=20)
    (tmp_path / "data/train/Cool/green/broken.jpg").write_bytes(paint((0, 0, 0))[:700])
    progress = Recording()
    recipe = make_recipe("paper", proposer="mlp", weights="learn", epochs=150, learning_rate=0.005)
    manifest = ncg_training.train(tmp_path / "out", tmp_path / "data", None, tiny_encoder, recipe, progress=progress)
    assert (manifest.data.images, manifest.data.skipped, manifest.accuracy.images) == (72, 1, 24)
    assert any("broken.jpg" in line and "damaged" in line for line in progress.seen)
    assert (manifest.recipe["heads"], manifest.recipe["update"], manifest.recipe["noise"]) == (8, "mlp", 1)
    with ncg_sdk.load(tmp_path / "out") as model:
        assert accuracy(model) > 0.8
        assert all(edge.weight != 1 for edge in model.bundle.edges if edge.child == "navy")
        assert model.predict(paint(COLOURS["Cool/green"]), {"red": 1}).labels[0].id in ("crimson", "scarlet")


def test_names_alone_make_a_classifier_on_the_real_clip(tmp_path):
    photos = {"parrot": "n01818515_macaw.JPEG", "fish": "n01440764_tench.JPEG", "frog": "n01641577_bullfrog.JPEG"}
    folder = shared("photos")
    (tmp_path / "graph.txt").write_text("animal\n  parrot\n  water animal\n    fish\n    frog\nvehicle\n  bus\n")
    manifest = ncg_training.train(tmp_path / "out", graph=str(tmp_path / "graph.txt"))
    assert (manifest.encoder.name, manifest.calibrated) == ("clip-b32", False)
    assert "label names" in manifest.summary
    with ncg_sdk.load(tmp_path / "out", "cpu") as model:
        assert {label: model.predict(folder / name).labels[0].id for label, name in photos.items()} == {
            label: label for label in photos
        }
        assert model.runtime.encoder.description == "onnxruntime int8 on cpu"
        pixels = np.stack([decode(folder / name, manifest.preprocessing) for name in photos.values()])
        exact = fp32_encoder(tmp_path / "out" / "encoder.onnx")(pixels)
        assert max(map(cosine_distance, model.runtime.encoder(pixels), exact, strict=True)) < 0.005


def test_clip_matches_open_clip_even_when_named_without_its_activation():
    import open_clip
    import torch

    from ncg_training.backbones import load_backbone

    backbone, texts = load_backbone("ViT-B-32:openai"), ["a frog", "a photo of a much longer name for a parrot"]
    assert type(backbone.model.visual.transformer.resblocks[0].mlp.gelu).__name__ == "QuickGELU"
    expected = backbone.model.encode_text(open_clip.get_tokenizer("ViT-B-32")(texts), normalize=True)
    torch.testing.assert_close(backbone.embed(texts), expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"encoder": "resnet5000"}, EncoderError, "no encoder 'resnet5000'"),
        ({"encoder": "ViT-B-32"}, EncoderError, "ViT-B-32:TAG"),
        ({"encoder": "resnet18:gone.safetensors"}, EncoderError, "gone.safetensors"),
        ({"recipe": make_recipe("paper")}, NcgError, "needs images"),
        ({"recipe": make_recipe(weights="drl")}, NcgError, "needs images"),
        ({"data": "nowhere"}, NcgError, "nowhere"),
    ],
)
def test_what_cannot_work_is_refused_and_leaves_nothing(arguments, error, words, tmp_path):
    with pytest.raises(error, match=words):
        ncg_training.train(tmp_path / "out", **arguments)
    assert not list(tmp_path.iterdir())


def test_an_encoder_that_cannot_read_names_needs_images(tiny_encoder, tmp_path):
    with pytest.raises(DataError, match="Add --data"):
        ncg_training.train(tmp_path / "out", graph="bird", encoder=tiny_encoder)


def test_a_tiny_validation_split_and_a_bundle_among_the_labels_are_left_out(colour_bundle, tiny_encoder, tmp_path):
    paint_folders(tmp_path / "train", each=12)
    paint_folders(tmp_path / "val", each=1, first_seed=20)
    shutil.copytree(colour_bundle, tmp_path / "train/out")
    manifest = ncg_training.train(tmp_path / "train/out", tmp_path, encoder=tiny_encoder)
    assert (manifest.data.skipped, manifest.accuracy.images) == (0, 72)
    assert "out" not in ncg_sdk.Graph.load(tmp_path / "train/out").labels


def test_copies_of_training_images_do_not_count_as_held_out(tiny_encoder, tmp_path):
    paint_folders(tmp_path / "train", each=12)
    paint_folders(tmp_path / "val", each=12)
    paint_folders(tmp_path / "test", each=3, first_seed=11)
    manifest = ncg_training.train(tmp_path / "out", tmp_path, encoder=tiny_encoder)
    assert (manifest.accuracy.method, manifest.accuracy.images) == ("the test split", 12)


def test_calibrating_on_the_training_images_is_refused(colour_bundle, colour_data, tmp_path):
    from ncg_training.recalibration import calibrate

    with pytest.raises(DataError, match="was fitted to the images"):
        calibrate(colour_bundle, colour_data, tmp_path / "out")


def test_a_damaged_cache_is_named(tiny_encoder, tmp_path, monkeypatch):
    encoder = Encoder(tiny_encoder)
    monkeypatch.setenv("NCG_CACHE", str(tmp_path))
    (tmp_path / "features").mkdir()
    (tmp_path / f"features/{encoder.id}.sqlite").write_text("not a database" * 100)
    with pytest.raises(NcgError, match=r"\.sqlite.*Delete it"):
        extract_features([], encoder)


@pytest.mark.parametrize("classes", [0, 7, 1000])
def test_a_local_checkpoint_loads_whatever_its_classifiers(classes, tmp_path):
    import timm
    import torch
    from safetensors.torch import save_file

    from ncg_training.backbones import load_backbone

    saved = timm.create_model("deit_tiny_distilled_patch16_224", num_classes=classes)
    save_file(saved.state_dict(), tmp_path / "weights.safetensors")
    loaded = load_backbone(f"deit_tiny_distilled_patch16_224:{tmp_path / 'weights.safetensors'}")
    assert torch.equal(loaded.model.pos_embed, saved.pos_embed)


def test_siglips_tokenizer_loads():
    from ncg_training.backbones import _tokenizer, split_name

    tokens = _tokenizer(split_name("siglip-b16")[0])(["a frog", "A FROG!", "a parrot"])
    assert tokens.shape == (3, 64)
    assert tokens[0].equal(tokens[1])
    assert not tokens[0].equal(tokens[2])
