"""The local model, used as programs really use it."""

import io
import json
import os
import shutil
import signal
from itertools import cycle

import numpy as np
import pytest
from PIL import Image, ImageSequence

import ncg_sdk
from helpers import COLOURS, paint
from ncg_sdk.onnx_runtime import onnx_runtime
from ncg_training.export import seal

FRAMES = [Image.open(io.BytesIO(paint(colour))).convert("RGB") for colour in COLOURS.values()]
NAMES = [place.rpartition("/")[2] for place in COLOURS]


@pytest.fixture(params=["local", "remote"])
def classifier(request, colour_model):
    if request.param == "local":
        yield colour_model
    else:
        with ncg_sdk.connect(request.getfixturevalue("colour_server").address) as client:
            yield client


def test_frames_that_share_one_buffer_each_get_their_own_answer(classifier):
    def camera():
        buffer = np.array(FRAMES[0])
        for frame in FRAMES:
            buffer[:] = frame
            yield buffer

    pages = io.BytesIO()
    FRAMES[0].save(pages, "TIFF", save_all=True, append_images=FRAMES[1:])
    for frames in (camera(), ImageSequence.Iterator(Image.open(pages))):
        assert [prediction.labels[0].id for prediction in classifier.predict_many(frames)] == NAMES


def test_a_batch_gives_each_image_exactly_its_own_answer(colour_model):
    requests = list(zip([b"broken", *FRAMES * 4], cycle([None, {"Blue": 1}, {"Warm": 0.3}])))
    broken, *futures = [colour_model.submit(*request) for request in requests]
    assert isinstance(broken.exception(), ncg_sdk.ImageError)
    for future, (image, do) in zip(futures, requests[1:], strict=True):
        assert future.result() == colour_model.predict(image, do)
        assert colour_model.intervene(future.result(), {"Red": 0}) == colour_model.predict(image, {"Red": 0})


def test_a_cut_edge_carries_a_plain_zero(colour_model):
    trace = colour_model.predict(FRAMES[0], {"Cool": 0, "Blue": 0}, trace="all").trace
    assert [str(message.value) for step in trace if step.id == "Blue" for message in step.after.messages] == ["0.0"]


def test_one_image_is_not_taken_for_many(classifier):
    with pytest.raises(ncg_sdk.ImageError, match="got one"):
        classifier.predict_many("photo.jpg")


def test_a_file_name_that_is_not_unicode_survives_json(colour_model, tmp_path):
    path = tmp_path / os.fsdecode(b"caf\xe9.jpg")
    FRAMES[0].save(path)
    assert json.loads(json.dumps(colour_model.predict(path).to_dict()))["image"] == str(path)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_it_still_works_after_a_fork(colour_model):
    list(colour_model.predict_many(FRAMES))
    if (child := os.fork()) == 0:
        signal.alarm(60)
        os._exit([prediction.labels[0].id for prediction in colour_model.predict_many(FRAMES)] != NAMES)
    assert os.waitpid(child, 0)[1] == 0


def test_a_closed_model_says_so(colour_bundle):
    with ncg_sdk.load(colour_bundle) as model:
        pass
    with pytest.raises(ncg_sdk.NcgError, match="closed"):
        list(model.predict_many(FRAMES))


def test_a_bundle_replaced_while_loading_is_refused(colour_bundle, tmp_path):
    def replace_then_open(bundle, *options):
        (bundle.path / "psm.json").write_text("[]")
        seal(bundle.path, bundle.manifest)
        return onnx_runtime(bundle, *options)

    with pytest.raises(ncg_sdk.BundleError, match="replaced"):
        ncg_sdk.load(shutil.copytree(colour_bundle, tmp_path / "out"), runtime=replace_then_open)
