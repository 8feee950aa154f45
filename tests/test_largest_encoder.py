"""ViT-H/14's weights are over ONNX's 2 GB limit for one file. This takes minutes and 12 GB, so it runs on request."""

import os

import numpy as np
import onnxruntime
import pytest

import ncg_sdk
import ncg_training
from helpers import paint
from ncg_sdk.images import decode

pytestmark = pytest.mark.skipif(not os.environ.get("NCG_TEST_LARGE"), reason="set NCG_TEST_LARGE=1 to run it")


def test_clip_h14_exports_and_answers_as_torch_does(tmp_path, monkeypatch):
    import open_clip
    import torch
    from safetensors.torch import save_file

    from ncg_training.backbones import load_backbone, split_name

    monkeypatch.setenv("NCG_CACHE", str(tmp_path / "cache"))
    architecture, tag = split_name("clip-h14")
    assert tag in open_clip.list_pretrained_tags_by_model(architecture)
    torch.manual_seed(0)
    save_file(open_clip.create_model(architecture).half().state_dict(), tmp_path / "random.safetensors")
    encoder, photo = f"{architecture}:{tmp_path / 'random.safetensors'}", paint((200, 90, 30))
    manifest = ncg_training.train(tmp_path / "out", graph="bird", encoder=encoder)
    assert (tmp_path / "out/encoder.data").stat().st_size > 2**31

    pixels = decode(photo, manifest.preprocessing)[None]
    with ncg_sdk.load(tmp_path / "out") as model:
        prediction, graph = model.predict(photo), model.graph
    np.testing.assert_allclose(prediction.memory.features, load_backbone(encoder)(torch.tensor(pixels))[0], atol=1e-4)
    nothing = np.zeros((1, len(graph.concepts)), np.float32)
    joined = onnxruntime.InferenceSession(tmp_path / "out/model.onnx", providers=["CPUExecutionProvider"])
    (probabilities,) = joined.run(None, {"image": pixels, "do_mask": nothing, "do_value": nothing})
    assert probabilities.max() == pytest.approx(prediction.labels[0].probability, abs=1e-4)
