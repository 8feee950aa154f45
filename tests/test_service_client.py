"""A client gives what a local model gives."""

import asyncio
import io
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image, ImageCms

import ncg_sdk
from helpers import COLOURS, paint
from ncg_sdk import ConceptError, ConflictError, ImageError, InterventionError, NcgError
from ncg_sdk.service import uploads

PHOTOS = [paint(colour, seed) for seed in range(100, 108) for colour in COLOURS.values()]
PHOTO = PHOTOS[0]


@pytest.fixture(scope="module")
def client(colour_server):
    with ncg_sdk.connect(colour_server.address) as client:
        yield client


@pytest.mark.parametrize(
    "query",
    [
        {},
        {"do": {"Cool": 1, "sky-blue": 0, "green": 0.25}, "top": 2},
        {"top": 10**12, "questions": 10**12, "trace": "all"},
        {"trace": "none", "questions": 0},
        {"confidence": 0.999, "concepts": ["Red", "navy"], "reliability": 0.8},
        {"do": {"Red": 0.01}, "askable": ["Blue", "yellow"], "questions": 2},
        {"do": {"Red": 0.01}, "askable": []},
    ],
)
def test_every_field_equals_the_local_models(client, colour_model, query):
    expected = colour_model.predict(PHOTO, **query)
    assert client.predict(PHOTO, **query) == expected
    assert client.intervene(client.predict(PHOTO, {"Warm": 0}), **{"do": None, **query}) == expected


def in_memory_images():
    rgb = Image.open(io.BytesIO(PHOTO)).convert("RGB")
    faded, keyed, turned, profiled = rgb.convert("RGBA"), rgb.convert("P"), rgb.copy(), rgb.convert("L")
    faded.putalpha(Image.linear_gradient("L").resize(rgb.size))
    keyed.info["transparency"] = keyed.getpixel((0, 0))
    turned.getexif()[0x0112] = 6
    profiled.info["icc_profile"] = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    tiff = io.BytesIO()
    rgb.save(tiff, "TIFF", exif=turned.getexif())
    return {
        "unloaded JPEG": Image.open(io.BytesIO(PHOTO)),
        "turned TIFF": Image.open(tiff),
        "alpha": faded,
        "palette with a clear colour": keyed,
        "turned": turned,
        "mismatched profile": profiled,
        "16-bit": Image.fromarray(np.asarray(rgb)[..., 0].astype(np.uint16) * 257),
        **{mode: rgb.convert(mode) for mode in ("1", "L", "LA", "F", "CMYK", "HSV", "YCbCr")},
        "strided array": np.asarray(rgb)[::-1, ::2],
        "one-channel array": np.asarray(rgb)[..., :1],
        "bytearray": bytearray(PHOTO),
    }


@pytest.mark.parametrize("compressed", [False, True])
def test_images_in_memory_travel_losslessly(client, colour_model, monkeypatch, compressed):
    if compressed:
        monkeypatch.setattr(uploads, "_COMPRESS_FROM_PIXELS", 1)
    remote = {name: client.predict(image) for name, image in in_memory_images().items()}
    assert remote == {name: colour_model.predict(image) for name, image in in_memory_images().items()}


def test_the_client_reads_a_path_and_needs_it_only_once(client, colour_model, tmp_path):
    path = tmp_path / "photo.jpg"
    path.write_bytes(PHOTO)
    first, expected = client.predict(path), colour_model.predict(path, {"Cool": 1})
    path.unlink()
    first.memory.handle = "forgotten"
    assert client.intervene(first, {"Cool": 1}) == expected


@pytest.mark.parametrize(
    ("image", "query", "error"),
    [
        (b"", {}, ImageError),
        (PHOTO[:700], {}, ImageError),
        (__file__, {}, ImageError),
        ("missing.jpg", {}, ImageError),
        (np.zeros((4, 4, 3)), {}, ImageError),
        (np.zeros((0, 4, 3), np.uint8), {}, ImageError),
        (7, {}, ImageError),
        (PHOTO, {"do": {"gren": 1}}, ConceptError),
        (PHOTO, {"concepts": ["绿" * 200]}, ConceptError),
        (PHOTO, {"do": {"Cool": 1, "Warm": 1}}, ConflictError),
        (PHOTO, {"do": {"Cool": 2}}, InterventionError),
        (PHOTO, {"do": ["Cool"]}, InterventionError),
        (PHOTO, {"top": 0}, NcgError),
        (PHOTO, {"trace": "some"}, NcgError),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_errors_equal_the_local_models(client, colour_model, image, query, error):
    with pytest.raises(error) as local:
        colour_model.predict(image, **query)
    with pytest.raises(error) as remote:
        client.predict(image, **query)
    assert (remote.type, str(remote.value)) == (local.type, str(local.value))


def test_what_cannot_be_sent_is_our_error(client, colour_model):
    with pytest.raises(ConceptError):
        client.predict(PHOTO, {"\udcff": 1})
    with pytest.raises(NcgError, match="Call predict first"):
        client.intervene(colour_model.predict(PHOTO), {"Cool": 1})


def test_predict_many_keeps_order_and_a_bad_image_fails_alone(client, colour_model):
    results = list(client.predict_many([*PHOTOS[:3], b"junk", *PHOTOS[3:]], {"green": 0}))
    assert isinstance(results.pop(3), ImageError)
    assert results == [colour_model.predict(photo, {"green": 0}) for photo in PHOTOS]


def test_threads_that_share_a_client_each_get_their_own_answer(client, colour_model):
    facts = [{"Warm": index / len(PHOTOS)} for index in range(len(PHOTOS))]
    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(client.predict, PHOTOS, facts)) == list(
            map(colour_model.predict, PHOTOS, facts, strict=True)
        )


def test_a_known_handle_spares_the_encoder_and_a_lost_one_is_replaced_once(client, colour_server):
    first = client.predict(PHOTO)
    encoded = colour_server.metric("ncg_batch_size_sum")
    client.intervene(client.intervene(first, {"Cool": 1}), {"Blue": 0})
    assert colour_server.metric("ncg_batch_size_sum") == encoded
    first.memory.handle = "forgotten"
    client.intervene(first, {"Cool": 1})
    client.intervene(first, {"Cool": 0})
    assert colour_server.metric("ncg_batch_size_sum") == encoded + 1


def test_the_asyncio_client_gives_the_same(colour_server, colour_model):
    async def use():
        async with ncg_sdk.connect_async(colour_server.address) as client:
            first = await client.predict(Image.open(io.BytesIO(PHOTO)))
            with pytest.raises(ConceptError):
                await client.intervene(first, {"gren": 1})
            many = [result async for result in client.predict_many([b"junk", *PHOTOS], top=1)]
            return await client.intervene(first, {"Cool": 1}), many, (await client.describe()).bundle

    again, (failure, *many), bundle = asyncio.run(use())
    assert again == colour_model.predict(Image.open(io.BytesIO(PHOTO)), {"Cool": 1})
    assert isinstance(failure, ImageError)
    assert many == [colour_model.predict(photo, top=1) for photo in PHOTOS]
    assert bundle == again.bundle


def test_no_server_is_one_line():
    with socket.socket() as held:  # Bound and not listening, so that nothing else can be there.
        held.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{held.getsockname()[1]}"
        with ncg_sdk.connect(address, retries=1) as client, pytest.raises(ncg_sdk.UnavailableError) as raised:
            client.predict(PHOTO)
    assert address in str(raised.value)
    assert "`ncg serve`" in str(raised.value)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize("address", ["", [], "localhost", "localhost:0", "localhost:99999", "http://localhost:1"])
def test_a_malformed_address_is_refused(address):
    with pytest.raises(NcgError, match="HOST:PORT"):
        ncg_sdk.connect(address)


def test_a_closed_client_says_so(colour_server):
    with ncg_sdk.connect(colour_server.address) as client:
        client.predict(PHOTO)
    with pytest.raises(NcgError, match="closed"):
        client.predict(PHOTO)


def test_each_side_imports_only_what_it_needs(colour_server, colour_bundle):
    def imports(model):
        code = f"import sys, numpy, ncg_sdk; ncg_sdk.{model}.predict(numpy.ones((9, 9), 'uint8')); print(*sys.modules)"
        modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
        return {"grpc", "onnxruntime", "prometheus_client", "torch"}.intersection(modules.split())

    assert imports(f"connect({colour_server.address!r})") == {"grpc"}
    assert imports(f"load({str(colour_bundle)!r})") == {"onnxruntime"}
