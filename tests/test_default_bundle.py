"""The real ResNet-50 on the ImageNet graph."""

import json
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import msgspec
import numpy as np
import onnxruntime
import pytest
import timm
import torch
from matplotlib import cbook

import ncg_sdk
from helpers import ROOT, ncg, shared
from ncg_sdk.images import decode
from ncg_sdk.interventions import as_arrays, resolve
from ncg_sdk.runtime import cosine_distance
from ncg_training.export import seal

PORTRAIT = str(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))


@pytest.fixture(scope="module")
def exact(default_bundle):
    with ncg_sdk.load(default_bundle, "cpu", precision="fp32") as model:
        yield model


@pytest.fixture(scope="module")
def birds():
    return sorted(shared("photos").glob("n017[9]*")) + sorted(shared("photos").glob("n018[01]*"))


def test_the_manifest_says_how_it_was_made(default_bundle):
    manifest = json.loads((default_bundle / "manifest.json").read_text())
    assert manifest["summary"].startswith("No images were used")
    assert (manifest["data"]["images"], manifest["accuracy"], manifest["calibrated"]) == (0, None, False)
    assert "P(child | parent)" in manifest["edge_weights"]["psm"]
    assert manifest["edge_weights"]["drl"] is None
    assert set(manifest["files"]) == {path.name for path in default_bundle.iterdir()} - {"manifest.json"}


def test_fp32_answers_equal_timms_on_the_same_pixels(exact, birds):
    network = timm.create_model("resnet50.tv_in1k", pretrained=True).eval()
    mean, std = (torch.tensor(network.pretrained_cfg[key]) for key in ("mean", "std"))
    wnids = timm.data.ImageNetInfo().label_names()
    for path in [PORTRAIT, *birds[:5]]:
        pixels = torch.tensor(decode(path, exact.bundle.manifest.preprocessing))
        with torch.no_grad():
            expected = network(((pixels / 255 - mean) / std).permute(2, 0, 1)[None]).softmax(1)[0].topk(5)
        labels = exact.predict(path).labels
        assert [label.id for label in labels] == [wnids[index] for index in expected.indices]
        np.testing.assert_allclose([label.probability for label in labels], expected.values, atol=1e-4)


def test_int8_is_used_on_the_cpu_and_agrees_with_fp32(default_bundle, exact, birds):
    with ncg_sdk.load(default_bundle, "cpu") as model:
        assert model.runtime.encoder.description == "onnxruntime int8 on cpu"
        pairs = zip(model.predict_many(birds), exact.predict_many(birds), strict=True)
        assert sum(fast.labels[0].id != slow.labels[0].id for fast, slow in pairs) <= 1


def test_int8_features_of_real_photos_stay_near_fp32s(default_bundle, exact):
    photos = sorted(shared("photos").iterdir())[::3]
    with ncg_sdk.load(default_bundle, "cpu") as model:
        fast, slow = ([each.memory.features for each in run.predict_many(photos)] for run in (model, exact))
    assert 0 < np.mean(list(map(cosine_distance, fast, slow, strict=True))) < 0.0038


def test_a_cpu_that_fails_the_known_answer_runs_fp32(default_bundle, default_model, exact, tmp_path, caplog):
    bundle = shutil.copytree(default_bundle, tmp_path / "bundle")
    answer = np.array(json.loads((bundle / "probe.json").read_text()))
    (bundle / "probe.json").write_bytes(msgspec.json.encode(answer.clip(max=answer.max() / 4).tolist()))
    seal(bundle, default_model.bundle.manifest)
    with ncg_sdk.load(bundle, "cpu") as model:
        assert model.predict(PORTRAIT).labels == exact.predict(PORTRAIT).labels
    assert "known-answer" in caplog.text


def test_a_result_does_not_depend_on_its_batch(default_model, exact, birds):
    facts = [{}, {"grouse": 1}, {"parrot": 0}, {"bird": 0.2}]
    for model in (default_model, exact):
        requests = [(path, facts[i % 4]) for i, path in enumerate(birds[:8])]
        batched = [future.result() for future in [model.submit(*request) for request in requests]]
        with ThreadPoolExecutor(4) as threads:
            alone = list(threads.map(lambda request, model=model: model.predict(*request), requests))
        for first, second in zip(batched, alone, strict=True):
            assert [label.id for label in first.labels] == [label.id for label in second.labels]
            assert first.labels[0].probability == pytest.approx(second.labels[0].probability, abs=1e-4)


def test_an_intervention_corrects_the_answer_and_the_trace_shows_how(default_model):
    first = default_model.predict(PORTRAIT)
    again = default_model.intervene(first, {"uniform": 1})
    assert again == default_model.predict(PORTRAIT, do={"uniform": 1})
    assert [label.name for label in again.labels] == ["military uniform"]
    assert again.labels_before[0].id == first.labels[0].id
    steps = {step.name: step for step in again.trace}
    assert steps["uniform"].do == 1
    assert steps["uniform"].before.score < 0.5 < steps["uniform"].after.score
    assert [message.value for message in steps["uniform"].after.messages] == [0]
    assert steps["military uniform"].after.value > steps["military uniform"].before.value
    assert steps["clothing"].after.score == pytest.approx(steps["clothing"].before.score)
    for state in (state for step in again.trace for state in (step.before, step.after)):
        assert state.evidence + sum(message.value for message in state.messages) == pytest.approx(state.value, abs=1e-4)


def test_an_unlikely_statement_is_obeyed_with_a_warning(default_model):
    prediction = default_model.predict(PORTRAIT, {"grouse": 1, "dog": 0}, top=10)
    assert {label.name for label in prediction.labels} == {
        "black grouse",
        "ptarmigan",
        "ruffed grouse",
        "prairie chicken",
    }
    assert "strongly against grouse=1 (" in prediction.warnings[0]
    assert not default_model.predict(PORTRAIT, {"clothing": 1}).warnings


def test_the_command_and_the_api_give_the_same(default_bundle, default_model):
    result = ncg("predict", PORTRAIT, "--do", "necktie=0", "--json", env={"NCG_BUNDLE": str(default_bundle)})
    assert json.loads(result.stdout) == default_model.predict(PORTRAIT, {"necktie": 0}).to_dict()


def test_model_onnx_scores_rows_with_their_own_interventions(default_bundle, exact):
    session = onnxruntime.InferenceSession(default_bundle / "model.onnx", providers=["CPUExecutionProvider"])
    assert [(i.name, i.shape[1:]) for i in session.get_inputs()] == [
        ("image", [224, 224, 3]),
        ("do_mask", [1858]),
        ("do_value", [1858]),
    ]
    facts = [{}, {"necktie": 0}, {"uniform": 0.9}]
    conflict = {exact.graph.find("grouse"): 1, exact.graph.find("parrot"): 1}
    mask, values = as_arrays(exact.graph, [*(resolve(exact.graph, do) for do in facts), conflict])
    images = np.stack([decode(PORTRAIT, exact.bundle.manifest.preprocessing)] * 4)
    (probabilities,) = session.run(["probabilities"], {"image": images, "do_mask": mask, "do_value": values})
    for row, do in zip(probabilities, facts, strict=False):
        for label in exact.predict(PORTRAIT, do).labels:
            assert row[exact.graph.labels.index(label.id)] == pytest.approx(label.probability, abs=1e-4)
    assert not probabilities[3].any()


def test_the_docs_example_runs_on_bare_onnxruntime(default_bundle, tmp_path):
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "onnx.md").read_text(), re.DOTALL)
    (tmp_path / "out").symlink_to(default_bundle)
    shutil.copy(PORTRAIT, tmp_path / "photo.jpg")
    program = f"import sys; sys.modules.update(ncg_sdk=None, torch=None)\n{example}"
    result = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert [line.split(" 0.")[0].split(" 1.")[0] for line in result.stdout.splitlines()] == [
        "bow tie",
        "military uniform",
    ]


def test_the_export_holds_no_path_of_the_machine_that_made_it(default_bundle):
    for path in default_bundle.glob("*.onnx"):
        assert b"site-packages" not in path.read_bytes(), path
        assert str(ROOT).encode() not in path.read_bytes(), path
