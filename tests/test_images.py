import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageCms

from helpers import paint, shared
from ncg_sdk import ImageError
from ncg_sdk.images import Preprocessing, decode

SMALL = Preprocessing(32, crop_fraction=0.875)
SCENE = Image.open(io.BytesIO(paint((150, 110, 90)))).convert("RGB")


def saved(image, format, **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def difference(first, second, preprocessing=SMALL):
    return np.abs(decode(first, preprocessing).astype(int) - decode(second, preprocessing)).mean()


def test_every_kind_of_input_gives_the_same_pixels(tmp_path):
    SCENE.save(tmp_path / "scene.jpg", "PNG")  # The content decides, not the extension.
    for image in (tmp_path / "scene.jpg", str(tmp_path / "scene.jpg"), saved(SCENE, "PNG"), np.asarray(SCENE)):
        assert difference(image, SCENE) == 0


@pytest.mark.parametrize(
    ("format", "mode"),
    [(f, "RGB") for f in ("JPEG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP", "GIF")] + [("JPEG", "CMYK"), ("PNG", "RGBA")],
)
def test_a_photo_saved_another_way_looks_the_same(format, mode):
    assert difference(saved(SCENE.convert(mode), format), SCENE) < 4


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_exif_rotation_is_applied(format):
    exif = Image.Exif()
    exif[0x0112] = 6
    sideways = saved(SCENE.transpose(Image.Transpose.ROTATE_90), format, exif=exif)
    assert difference(sideways, SCENE) < 4
    assert difference(Image.open(io.BytesIO(sideways)), SCENE) < 4


def test_sixteen_bit_grey_is_not_white():
    grey = SCENE.convert("L")
    assert difference(saved(Image.fromarray(np.asarray(grey).astype(np.uint16) * 257), "PNG"), grey) == 0


def test_transparency_shows_white():
    assert (decode(saved(Image.new("RGBA", (9, 9), (255, 0, 0, 0)), "PNG"), SMALL) == 255).all()
    assert (decode(saved(Image.new("P", (9, 9)), "GIF", transparency=0), SMALL) == 255).all()


def test_a_colour_profile_is_obeyed_and_a_broken_one_ignored():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"____").replace(b"bXYZ", b"rXYZ").replace(b"____", b"bXYZ")
    stored = Image.fromarray(np.asarray(SCENE)[..., ::-1])
    assert difference(saved(stored, "PNG", icc_profile=swapped), SCENE) < 1
    assert difference(saved(SCENE, "PNG", icc_profile=b"nonsense"), SCENE) == 0


def test_crop_keeps_the_centre_and_squash_keeps_all():
    flag = np.zeros((90, 300, 3), np.uint8)
    flag[:, 90:210] = 255
    assert (decode(flag, Preprocessing(32)) == 255).all()
    assert decode(flag, Preprocessing(32, "squash")).mean() == pytest.approx(0.4 * 255, abs=2)


def png_claiming(width, height):
    png = saved(Image.new("1", (1, 1)), "PNG")
    header = b"IHDR" + struct.pack(">II", width, height) + png[24:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"<html>Not found</html>", "not an image"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 1 1\n", "not an image"),
        (saved(SCENE, "JPEG")[:900], "damaged"),
        (png_claiming(50_000, 50_000), "pixels"),
        (png_claiming(12_000, 12_000), "pixels"),
    ],
    ids=["empty", "page", "postscript", "truncated", "bomb", "large"],
)
def test_a_bad_file_is_named_with_the_cause(content, cause, tmp_path):
    (tmp_path / "bad.jpg").write_bytes(content)
    with pytest.raises(ImageError, match=rf"bad\.jpg: .*{cause}"):
        decode(tmp_path / "bad.jpg", SMALL)


@pytest.mark.parametrize(
    "image", [None, np.zeros((8, 8, 3)), np.zeros((3, 8, 8), np.uint8), np.zeros((0, 8), np.uint8)]
)
def test_what_is_not_an_image_is_refused(image):
    with pytest.raises(ImageError):
        decode(image, SMALL)


def test_real_files_of_every_format():
    for path in shared("formats").glob("*/*.*"):
        pixels = decode(path, SMALL)
        assert pixels.shape == (32, 32, 3), path
        assert pixels.std() > 5, path
    upright, *turned = sorted(shared("formats/exif").glob("*.jpg"))
    assert max(difference(path, upright) for path in turned) < 4
