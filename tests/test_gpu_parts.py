"""The parts of the GPU runtimes that a CPU can run too. test_gpu.py has the rest."""

import io

import numpy as np
import onnx
import pytest
import timm
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageCms

import ncg_sdk
from helpers import COLOURS, ncg, paint, shared
from ncg_sdk.bundle import ENCODER, REASONER
from ncg_sdk.gpu_encoder import TOLERANCE
from ncg_sdk.images import Preprocessing
from ncg_sdk.interventions import as_arrays
from ncg_sdk.onnx_runtime import HALF_ENCODER, BoundEncoder, fp32_encoder
from ncg_sdk.runtime import cosine_distance, decode_each
from ncg_sdk.sessions import has_nvidia_gpu, open_cpu
from ncg_training.cuda import decoder
from ncg_training.cuda.decoder import GpuDecoder
from ncg_training.cuda.jpegs import ordinary_jpeg
from ncg_training.cuda.program import Program
from ncg_training.cuda.streams import own_stream
from ncg_training.onnx_files import export_module

pytestmark = pytest.mark.filterwarnings("ignore:The image decoding and encoding capabilities:DeprecationWarning")

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
SMALL = Preprocessing(32, crop_fraction=0.875)
PAINTINGS = [paint(colour, seed) for colour in COLOURS.values() for seed in range(100, 107)]


def jpeg(size=(128, 96), orientation=1, mode="RGB", **options):
    blotches = np.random.default_rng(size).integers(0, 256, (3, 4, 3), np.uint8)
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x0112] = orientation
    Image.fromarray(blotches).resize(size).convert(mode).save(file, "JPEG", exif=exif, quality=95, **options)
    return file.getvalue()


def differences(images, preprocessing):
    """Each image's mean distance from the CPU decoder's pixels, in levels of 255."""
    expected, decoded = decode_each(images, preprocessing), GpuDecoder(DEVICE)(images, preprocessing)
    assert {at: str(error) for at, error in decoded.failures.items()} == {
        at: str(error) for at, error in expected.failures.items()
    }
    with own_stream(DEVICE):
        return np.abs(decoded.pixels.cpu().numpy().astype(int) - expected.pixels).mean(axis=(1, 2, 3))


def run_in_torch(model, **inputs):
    tensors = {name: torch.tensor(array) for name, array in inputs.items()}
    function = Program(model, "cpu", torch.float32).shaped_for({name: x * 0 for name, x in tensors.items()})
    return [output.numpy() for output in function(tensors).values()]


@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.tuples(*[st.integers(64, 700)] * 2), st.integers(0, 9)), min_size=1, max_size=4),
    st.builds(
        Preprocessing,
        st.just(32),
        st.sampled_from(["crop", "squash"]),
        st.sampled_from([0.875, 1]),
        st.sampled_from(["bilinear", "bicubic"]),
    ),
)
def test_jpegs_of_any_size_and_rotation_decode_as_on_the_cpu(shapes, preprocessing):
    images = [jpeg(*shape) for shape in shapes]
    assert all(ordinary_jpeg(image, preprocessing) for image in images)
    assert differences(images, preprocessing).max() < 2


def test_other_files_go_to_the_cpu_and_keep_their_places(tmp_path):
    (tmp_path / "photo.jpg").write_bytes(jpeg((90, 120)))
    unusual = [
        *(jpeg(mode=mode) for mode in ("CMYK", "L")),
        jpeg(progressive=True),
        jpeg(keep_rgb=True),
        jpeg((20, 20)),
        jpeg()[:-300],
        b"<html>\xff\xd9",
        tmp_path / "missing.jpg",
        np.zeros((50, 50, 3), np.uint8),
    ]
    ordinary = [
        tmp_path / "photo.jpg",
        jpeg(icc_profile=ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()),
    ]
    assert not any(ordinary_jpeg(image, SMALL) for image in unusual)
    assert all(ordinary_jpeg(image, SMALL) for image in ordinary)
    assert differences([image for other in unusual for image in (other, *ordinary)], SMALL).max() < 2


def test_a_decoder_that_strays_from_the_cpus_is_noticed(monkeypatch):
    assert GpuDecoder(DEVICE).agrees_with_cpu(Preprocessing(224))
    assert GpuDecoder(DEVICE).agrees_with_cpu(SMALL)
    monkeypatch.setitem(decoder._TURNS, Image.Transpose.ROTATE_90, lambda pixels: pixels.clone())
    assert not GpuDecoder(DEVICE).agrees_with_cpu(SMALL)


def test_a_decoder_that_cannot_run_is_noticed(monkeypatch):
    def broken(*_):
        raise RuntimeError("nvjpeg is missing")

    monkeypatch.setattr(decoder, "decode_jpeg", broken)
    assert not GpuDecoder(DEVICE).agrees_with_cpu(SMALL)


def test_colour_profiles_are_applied():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"temp").replace(b"gXYZ", b"rXYZ").replace(b"temp", b"gXYZ")
    images = [jpeg(icc_profile=profile, orientation=6) for profile in (swapped, srgb, b"broken", swapped)]
    assert [bool(ordinary_jpeg(image, SMALL).profile) for image in images] == [True, False, False, True]
    assert differences(images, SMALL).max() < 2


def test_a_jpeg_that_only_its_decoder_finds_damaged_fails_alone():
    damaged = jpeg().replace(b"\xff\xc4\x00\x1f\x00\x00\x01", b"\xff\xc4\x00\x1f\x00\xff\xff")  # A Huffman table.
    assert ordinary_jpeg(damaged, SMALL)
    assert len(differences([jpeg(), damaged, jpeg((70, 90))], SMALL)) == 2
    assert differences([jpeg()], SMALL).max() < 2


def test_real_files_decode_as_on_the_cpu():
    files = [path for folder in ("formats", "photos") for path in sorted(shared(folder).rglob("*")) if path.is_file()]
    assert differences(files, Preprocessing(224, crop_fraction=0.875, interpolation="bilinear")).max() < 2


@pytest.mark.parametrize(
    ("architecture", "options"), [("test_vit2", {"depth": 1, "class_token": True}), ("test_efficientnet", {})]
)
def test_torch_runs_other_architectures_as_onnxruntime_does(architecture, options, tmp_path):
    torch.manual_seed(0)
    model = timm.create_model(architecture, num_classes=0, **options)
    images = torch.randn(3, *model.pretrained_cfg["input_size"])
    export_module(model, {"image": images[:2]}, ["features"], tmp_path / ENCODER)
    expected = open_cpu(tmp_path / ENCODER).run(None, {"image": images.numpy()})[0]
    np.testing.assert_allclose(
        run_in_torch(tmp_path / ENCODER, image=images.numpy())[0], expected, rtol=1e-3, atol=1e-5
    )


def test_torch_runs_a_bundle_as_onnxruntime_does(colour_model):
    bundle, graph = colour_model.bundle, colour_model.graph
    pixels = decode_each(PAINTINGS[::14], bundle.manifest.preprocessing).pixels
    (features,) = run_in_torch(bundle.path / ENCODER, image=pixels)
    np.testing.assert_allclose(features, fp32_encoder(bundle.path / ENCODER)(pixels), rtol=1e-3, atol=1e-5)
    do = as_arrays(graph, [{}, {graph.find("Blue"): 1.0}, {graph.find("Red"): 0.0, graph.find("Cool"): 0.3}])
    reasonings = (
        run_in_torch(bundle.path / REASONER, features=features, do_mask=do[0], do_value=do[1]),
        colour_model.runtime.reasoner(features, *do),
    )
    for output, expected in zip(*reasonings, strict=True):
        np.testing.assert_allclose(output, expected, rtol=1e-3, atol=1e-3)


def test_an_operator_that_torch_lacks_is_named(tmp_path):
    graph = onnx.helper.make_graph([onnx.helper.make_node("Det", ["image"], ["features"])], "odd", [], [])
    onnx.save(onnx.helper.make_model(graph), tmp_path / ENCODER)
    with pytest.raises(ncg_sdk.DeviceError, match="lacks Det"):
        Program(tmp_path / ENCODER, "cpu", torch.float32)


def test_the_fp16_export_runs_in_bound_buffers_at_any_batch_size(colour_model):
    bundle = colour_model.bundle
    exact, preprocessing = fp32_encoder(bundle.path / ENCODER), bundle.manifest.preprocessing
    half = BoundEncoder(open_cpu(bundle.path / HALF_ENCODER), "fp16", exact)
    assert half.agrees_with_cpu(preprocessing.size)
    pixels = decode_each(PAINTINGS, preprocessing).pixels
    for rows in (len(pixels), 3, 1):
        features, expected = half(pixels[-rows:]), exact(pixels[-rows:])
        assert max(map(cosine_distance, features, expected, strict=True)) < TOLERANCE
        assert not np.array_equal(features, expected)


def test_features_that_overflow_are_redone_in_fp32(colour_model):
    class Overflowing(BoundEncoder):
        def _run(self, pixels, size):
            return np.where(pixels[:, -1:, 0, 1] > 128, np.inf, super()._run(pixels, size))

    model, preprocessing = colour_model.bundle.path / ENCODER, colour_model.bundle.manifest.preprocessing
    pixels, exact = decode_each(PAINTINGS[::7], preprocessing).pixels, fp32_encoder(model)
    encoder = Overflowing(open_cpu(model), "fp16", exact)
    np.testing.assert_allclose(encoder(pixels), exact(pixels), rtol=1e-4, atol=1e-6)
    assert not encoder.agrees_with_cpu(preprocessing.size)


@pytest.mark.skipif(has_nvidia_gpu(), reason="there is a GPU")
def test_the_torch_runtime_is_refused_without_a_gpu(colour_bundle, colour_data):
    result = ncg("predict", next(colour_data.rglob("*.jpg")), "--bundle", colour_bundle, "--runtime", "torch")
    assert result.returncode == 1
    assert "no NVIDIA driver" in result.stderr
