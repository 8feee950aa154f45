import io
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageOps

from helpers import paint, shared
from ncg_sdk import ImageError
from ncg_sdk.colours import changes_colours
from ncg_sdk.images import FORMATS, Preprocessing, decode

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


@pytest.mark.parametrize("orientation", range(10))
def test_every_orientation_is_read_as_pillow_reads_it_and_the_callers_image_is_kept(orientation):
    image = SCENE.copy()
    image.getexif()[0x0112] = orientation
    assert difference(image, np.asarray(ImageOps.exif_transpose(image))) == 0
    assert (image.tobytes(), image.getexif()[0x0112]) == (SCENE.tobytes(), orientation)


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
    assert [changes_colours(profile) for profile in (swapped, srgb, b"nonsense")] == [True, False, False]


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
        (b"\n<html>Not found</html>", "a web page"),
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


GREY = SCENE.convert("L")
LEVELS = np.asarray(GREY)


def with_corner(values, corner):
    values = values.astype(np.float32)
    values[0, 0] = corner
    return values


@pytest.mark.parametrize(
    ("values", "tags"),
    [
        (LEVELS.astype(">u2") * 257, {}),
        (65535 - LEVELS.astype(np.uint16) * 257, {262: 0}),
        (LEVELS.astype(np.int32), {}),
        (LEVELS.astype(np.int32) * 257, {}),
        (LEVELS.astype(np.int32) << 23, {}),
        (with_corner(LEVELS / 255, 1.1), {}),
        (with_corner(LEVELS / 255, np.nan), {}),
        (LEVELS.astype(np.float32) * 257, {}),
    ],
    ids=["16", "16 inverted", "8 in 32", "16 in 32", "32", "highlight", "nan", "16 in float"],
)
def test_deep_grey_of_any_range_looks_the_same(values, tags):
    assert difference(saved(Image.fromarray(values), "TIFF", tiffinfo=tags), GREY) < 1


def test_transparency_in_grey_shows_white():
    deep = Image.fromarray(np.full((9, 9), 1000, np.uint16))
    assert (decode(saved(deep, "PNG", transparency=1000), SMALL) == 255).all()
    assert (decode(saved(deep, "PNG", transparency=999), SMALL) == 4).all()
    assert (decode(saved(Image.new("LA", (9, 9), (0, 51)), "PNG"), SMALL) == 204).all()


@pytest.mark.parametrize("format", ["GIF", "PNG", "WEBP", "TIFF", "AVIF", "HEIF", "MPO"])
def test_of_several_frames_the_first_is_taken(format):
    assert difference(saved(SCENE.copy(), format, save_all=True, append_images=[SCENE.point([0] * 768)]), SCENE) < 4


def test_broken_exif_does_not_lose_the_photo():
    assert difference(saved(SCENE, "WEBP", exif=b"Exif\0\0not exif"), SCENE) < 4
    turned, resolution_as_text = struct.pack("<HHII", 274, 3, 1, 6), struct.pack("<HHI4s", 282, 2, 3, b"72")
    exif = b"Exif\0\0II*\0\x08\0\0\0\x02\0" + turned + resolution_as_text + bytes(4)
    sideways = saved(SCENE.transpose(Image.Transpose.ROTATE_90), "JPEG", exif=exif)
    assert difference(sideways, SCENE) < 4
    assert difference(Image.open(io.BytesIO(sideways)), SCENE) < 4


@pytest.mark.parametrize("format", FORMATS)
def test_a_file_cut_short_is_called_damaged(format):
    whole = saved(SCENE, format)
    for kept in (40, len(whole) // 2, len(whole) * 9 // 10):
        with pytest.raises(ImageError, match="it is damaged"):
            decode(whole[:kept], SMALL)


def overwritten(data, marker, offset, patch):
    start = data.index(marker) + offset
    return data[:start] + patch + data[start + len(patch) :]


def bombs(side):
    """Small files of each format that ask for `side` squared pixels."""
    little, big = (struct.pack(f"{order}HH", side, side) for order in "<>")
    progressive = saved(SCENE, "JPEG", progressive=True)
    animation = saved(SCENE.copy(), "WEBP", save_all=True, append_images=[GREY])
    yield png_claiming(side, side)
    yield overwritten(progressive, b"\xff\xc2", 5, big)
    yield overwritten(saved(SCENE, "GIF"), b"GIF", 6, little)
    yield overwritten(saved(SCENE, "BMP"), b"BM", 18, struct.pack("<II", side, side))
    yield overwritten(animation, b"VP8X", 12, (side - 1).to_bytes(3, "little") * 2)
    for format in ("AVIF", "HEIF"):
        yield overwritten(saved(SCENE, format), b"ispe", 8, struct.pack(">II", side, side))
    for width in (side, 64):  # In the second, only the tile is large.
        tags = {256: width, 257: width, 258: 8, 259: 8, 262: 1, 322: side, 323: side, 324: 8, 325: 1}
        entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
        yield b"II*\0" + struct.pack("<IH", 8, len(tags)) + entries + bytes(4)
    last_scan = progressive[progressive.rindex(b"\xff\xda") : -2]
    yield overwritten(progressive[:-2], b"\xff\xc2", 5, struct.pack(">HH", 8000, 8000)) + last_scan * 100 + b"\xff\xd9"


@pytest.mark.skipif(sys.platform != "linux", reason="Needs a memory cap.")
def test_a_pixel_bomb_of_any_format_is_refused_under_a_memory_cap(tmp_path):
    files = [*bombs(12_000), *bombs(16_000), png_claiming(10_900, 10_900)]
    for number, content in enumerate(files):
        (tmp_path / str(number)).write_bytes(content)
    program = f"""
import resource, psutil, PIL.Image
from ncg_sdk.images import ImageError, Preprocessing, decode
PIL.Image.init()
resource.setrlimit(resource.RLIMIT_AS, [psutil.Process().memory_info().vms + 2**26] * 2)
for number in range({len(files)}):
    try: decode(str(number), Preprocessing(32))
    except ImageError as error: print(error)
"""
    run = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, check=True)
    *refusals, within_limits = run.stdout.splitlines()
    # Pillow reserves a WebP's canvas before it tells the size, and reports failure without a cause.
    assert [line for line in refusals if "pixels" not in line and "decoder object" not in line] == []
    assert (len(refusals), run.stderr) == (len(files) - 1, "")
    assert "not enough memory" in within_limits
