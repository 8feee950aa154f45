"""The product on a real GPU, against the same bundle on the CPU. Skipped where there is none."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import ncg_sdk
import ncg_training
from helpers import COLOURS, ncg, paint, paint_folders
from ncg_sdk.sessions import has_nvidia_gpu
from ncg_training.cuda import fastest_runtime, torch_runtime
from ncg_training.evaluation import evaluate
from servers import Server

pytestmark = [
    pytest.mark.skipif(not has_nvidia_gpu(), reason="needs an NVIDIA GPU"),
    pytest.mark.filterwarnings("ignore:The image decoding and encoding capabilities:DeprecationWarning"),
]

IMAGES = [paint(colour, seed, (400, 300)) for colour in COLOURS.values() for seed in range(100, 150)]
FACTS = [None, {"Blue": 1}, {"Red": 0}, {"Warm": 0.3}]


@pytest.fixture(scope="module")
def expected(colour_bundle):
    with ncg_sdk.load(colour_bundle, "cpu", "fp32") as model:
        return [model.predict(image, FACTS[index % 4]) for index, image in enumerate(IMAGES)]


def gap(answers, expected):
    """The largest difference in the probability of the label that the CPU ranks first."""
    assert [answer.do for answer in answers] == [answer.do for answer in expected]
    found = [{label.id: label.probability for label in answer.labels} for answer in answers]
    best = [answer.labels[0] for answer in expected]
    return max(abs(given[label.id] - label.probability) for given, label in zip(found, best, strict=True))


@pytest.mark.parametrize(("precision", "runs_in", "tolerance"), [("auto", "fp16", 0.05), ("fp32", "fp32", 1e-3)])
def test_answers_match_the_cpus(colour_bundle, expected, precision, runs_in, tolerance):
    with ncg_sdk.load(colour_bundle, "auto", precision, fastest_runtime) as model:
        assert model.runtime.encoder.description == f"torch {runs_in} on cuda"
        futures = [model.submit(image, FACTS[index % 4]) for index, image in enumerate(IMAGES)]
        assert gap([future.result() for future in futures], expected) < tolerance
        with ThreadPoolExecutor(8) as callers:
            assert gap(list(callers.map(model.predict, IMAGES, FACTS * 75)), expected) < tolerance


def test_a_bundle_loads_while_another_answers(colour_bundle, expected):
    loaded = threading.Event()

    def answer_until_loaded(model):
        gaps = [0]
        while not loaded.is_set():
            gaps.append(gap(list(model.predict_many(IMAGES[::4])), expected[::4]))
        return gaps

    with ncg_sdk.load(colour_bundle, runtime=torch_runtime) as old, ThreadPoolExecutor() as pool:
        answering = pool.submit(answer_until_loaded, old)
        try:
            new = ncg_sdk.load(colour_bundle, runtime=torch_runtime)
        finally:
            loaded.set()
        with new:
            assert gap(list(new.predict_many(IMAGES[::4])), expected[::4]) < 0.05
        assert 0 < max(answering.result()) < 0.05


def test_the_server_takes_the_gpu_and_says_so(colour_bundle, expected):
    with Server(colour_bundle) as server, ncg_sdk.connect(server.address) as client:
        assert server.events("ready")[0]["runtime"] == "torch fp16 on cuda"
        assert gap(list(client.predict_many(IMAGES[::4])), expected[::4]) < 0.05


def test_the_command_finds_a_runtime_for_cuda(colour_bundle, tmp_path, expected):
    (tmp_path / "a.jpg").write_bytes(IMAGES[0])
    result = ncg("predict", tmp_path / "a.jpg", "--bundle", colour_bundle, "--device", "cuda", "--json")
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["labels"][0]["id"] == expected[0].labels[0].id


@pytest.mark.parametrize("recipe", [{}, {"name": "paper", "weights": "drl", "epochs": 200}])
def test_training_on_the_gpu_learns(recipe, tiny_encoder, tmp_path):
    data = paint_folders(tmp_path / "data", each=12, first_seed=500)
    ncg_training.train(
        tmp_path / "out", data, encoder=tiny_encoder, recipe=ncg_training.make_recipe(**recipe), device="cuda"
    )
    assert evaluate(tmp_path / "out", paint_folders(tmp_path / "test", each=5, first_seed=600)).top1 > 0.8
