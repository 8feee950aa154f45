import os

import pytest
from hypothesis import settings

import ncg_sdk
from helpers import paint_folders

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _own_environment(tmp_path_factory):
    """Tests start from an empty cache, unless NCG_CACHE is set to save the time."""
    os.environ.setdefault("NCG_CACHE", str(tmp_path_factory.mktemp("cache")))
    os.environ.pop("NCG_BUNDLE", None)


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    """A local checkpoint of a very small ResNet. Its weights are random, which is enough to tell colours apart."""
    import timm
    import torch
    from safetensors.torch import save_file

    torch.manual_seed(0)
    model = timm.create_model("test_resnet", num_classes=0, zero_init_last=False)
    path = tmp_path_factory.mktemp("checkpoint") / "tiny.safetensors"
    save_file(model.state_dict(), path)
    return f"test_resnet:{path}"


@pytest.fixture(scope="session")
def colour_data(tmp_path_factory):
    return paint_folders(tmp_path_factory.mktemp("colours"), each=12)


@pytest.fixture(scope="session")
def colour_bundle(tmp_path_factory, colour_data, tiny_encoder):
    """The whole method on `helpers.COLOURS`: six labels, and a prediction in a few milliseconds."""
    import ncg_training

    path = tmp_path_factory.mktemp("colour") / "bundle"
    ncg_training.train(path, colour_data, encoder=tiny_encoder)
    return path


@pytest.fixture(scope="session")
def colour_model(colour_bundle):
    with ncg_sdk.load(colour_bundle) as model:
        yield model


@pytest.fixture(scope="session")
def default_bundle(tmp_path_factory):
    """What `ncg train` makes with no arguments: the real ResNet-50 on the ImageNet graph."""
    import ncg_training

    path = tmp_path_factory.mktemp("default") / "bundle"
    ncg_training.train(path)
    return path


@pytest.fixture(scope="session")
def default_model(default_bundle):
    with ncg_sdk.load(default_bundle) as model:
        yield model


@pytest.fixture(scope="session")
def colour_server(colour_bundle):
    """`ncg serve` on the colour bundle, for tests that leave it as they found it."""
    from servers import Server

    with Server(colour_bundle) as server:
        yield server
