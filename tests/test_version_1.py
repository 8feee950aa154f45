"""Every release must open the bundle in `version_1/`. If this fails, fix the code: never make the bundle again.

`ncg_training.train` made it from `helpers.paint_folders`, with one random convolution as the encoder.
"""

import json
import subprocess

import numpy as np
import pytest
from typer.testing import CliRunner

import ncg_sdk
from helpers import ROOT
from ncg_cli.main import app
from ncg_sdk.sessions import open_cpu

BUNDLE = ROOT / "tests/version_1/bundle"
RECORD = json.loads(BUNDLE.with_name("answers.json").read_text())


def swatch(answer):
    return np.full((16, 16, 3), answer["colour"], np.uint8)


@pytest.mark.parametrize("answer", RECORD["answers"])
def test_it_gives_its_recorded_answers(answer):
    with ncg_sdk.load(BUNDLE, "cpu") as model:
        prediction = model.predict(swatch(answer), answer["do"], top=3)
    assert prediction.bundle == RECORD["id"]
    assert {label.id: label.probability for label in prediction.labels} == pytest.approx(answer["labels"], abs=1e-4)
    assert {step.id: step.after.score for step in prediction.trace} == pytest.approx(answer["scores"], abs=1e-4)
    assert prediction.familiarity == pytest.approx(answer["familiarity"], abs=1e-3)


def test_its_joined_model_runs_alone():
    answer, nothing = RECORD["answers"][1], np.zeros((1, 11), np.float32)
    inputs = {"image": swatch(answer)[None], "do_mask": nothing, "do_value": nothing}
    (probabilities,) = open_cpu(BUNDLE / "model.onnx").run(None, inputs)
    assert probabilities.max() == pytest.approx(answer["labels"]["scarlet"], abs=1e-4)


def test_training_can_take_up_its_weights():
    from ncg_training.bundled import load_reasoner

    answer = RECORD["answers"][1]
    with ncg_sdk.load(BUNDLE, "cpu") as model:
        features, reasoner = model.predict(swatch(answer)).memory.features, load_reasoner(model.bundle)
    logits = reasoner.label_logits(reasoner.propagation.scale.new_tensor(features[None]))
    assert float(logits.softmax(1).max()) == pytest.approx(answer["labels"]["scarlet"], abs=1e-4)


def test_inspect_verifies_and_describes_it():
    shown = CliRunner().invoke(app, ["inspect", f"--bundle={BUNDLE}"], catch_exceptions=False).stdout
    for words in ("all 12 files match", f"{RECORD['id']} (format 1)", "6 of 6 labels", "100% of 72 images"):
        assert words in shown


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="This is not a git checkout.")
def test_a_windows_checkout_keeps_every_byte(tmp_path):
    git = ["git", "-C", ROOT, "-c", "core.autocrlf=true", "checkout-index", f"--prefix={tmp_path}/"]
    subprocess.run([*git, *(path.relative_to(ROOT) for path in BUNDLE.iterdir())], check=True)
    for path in BUNDLE.iterdir():
        assert (tmp_path / path.relative_to(ROOT)).read_bytes() == path.read_bytes()
