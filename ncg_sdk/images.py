"""The one decoder: any image in, the encoder's pixels out, as a viewer would show them."""

import codecs
import io
import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
import pillow_heif
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError
from PIL.ExifTags import Base as Tag

from ncg_sdk.arrays import Pixels
from ncg_sdk.colours import eight_bit as eight_bit
from ncg_sdk.colours import on_white_in_srgb
from ncg_sdk.errors import ImageError, first_line
from ncg_sdk.resampling import Box, resample

pillow_heif.register_heif_opener()
# Pillow warns, without naming the file, of what is dealt with here. A program's own filters come first.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning, append=True)
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.TiffImagePlugin", append=True)

ImageInput = str | os.PathLike[str] | bytes | Image.Image | NDArray[Any]

FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF")
MAX_BYTES = 128 * 2**20
MAX_PIXELS = 120_000_000
MAX_ASPECT_RATIO = 200  # A sliver costs far more to decode than a photo of as many pixels.

_MAX_SCANS_AT_FULL_SIZE = 32  # Encoders write 10, or 18 for CMYK.
_START_OF_SCAN = b"\xff\xda"
_USUAL_TILE_PIXELS = 4096 * 4096
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class Preprocessing(msgspec.Struct, frozen=True):
    """How an encoder wants its pixels. Normalisation is part of the exported encoder.

    `crop` keeps the central square, `squash` stretches the whole image; either then keeps only the
    central `crop_fraction` of each side.
    """

    size: Annotated[int, msgspec.Meta(ge=8, le=4096)]
    mode: Literal["crop", "squash"] = "crop"
    crop_fraction: Annotated[float, msgspec.Meta(gt=0, le=1)] = 1.0
    interpolation: Literal["nearest", "bilinear", "bicubic", "lanczos"] = "bicubic"


def image_name(image: ImageInput) -> str | None:
    """The path that an image was given by, if it has one."""
    return os.fspath(image) if isinstance(image, str | os.PathLike) else None


def held_still(image: ImageInput) -> ImageInput:
    """An image that can wait in a queue: a video reader, for one, reuses its array for the next frame."""
    if isinstance(image, np.ndarray | Image.Image):
        with suppress(OSError, ValueError):  # It is damaged or closed, and decoding will say so.
            return image.copy()
    return bytes(image) if isinstance(image, bytearray | memoryview) else image


def each_held_still(images: Iterable[ImageInput]) -> Iterator[ImageInput]:
    if isinstance(images, str | bytes | os.PathLike | Image.Image):
        raise ImageError("Expected several images, but got one. Put it in a list, or call predict.")
    return map(held_still, images)


def read_bytes(path: str | os.PathLike[str]) -> bytes:
    """The content of an image file, refusing an endless or oversized one."""
    try:
        with Path(path).open("rb") as file:
            # A pipe reports no size. Asking for the limit outright would allocate all of it.
            size = os.fstat(file.fileno()).st_size or MAX_BYTES
            data = file.read(MAX_BYTES + 1 if size >= MAX_BYTES else size)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or first_line(error)
        raise ImageError(f"Cannot read {os.fspath(path)}: {cause}. Give the path of an image file.") from None
    if len(data) > MAX_BYTES:
        raise ImageError(f"Cannot read {os.fspath(path)}: it is over {MAX_BYTES >> 20} MiB. Scale it down.")
    return data


def decode(image: ImageInput, preprocessing: Preprocessing) -> Pixels:
    """Upright sRGB pixels, `[size, size, 3]`."""
    name = image_name(image) or "the image"
    if isinstance(image, str | os.PathLike):
        image = read_bytes(image)
    try:
        return np.asarray(_render(_open(image, preprocessing), preprocessing))
    except ImageError as error:
        cause = str(error)
    except MemoryError:
        cause = "there is not enough memory to decode it. Scale it down."
    except Image.DecompressionBombError, Image.DecompressionBombWarning:
        cause = "it has too many pixels. Scale it down."
    except Exception as error:  # Decoders raise many types on damaged files.
        cause = f"it is damaged ({first_line(error)}). Save or download it again."
    raise ImageError(f"Cannot read {name}: {cause}")


def as_pillow(image: Image.Image | NDArray[Any]) -> Image.Image:
    """An image that is already in memory, as Pillow holds it."""
    if isinstance(image, Image.Image):
        return image
    if not isinstance(image, np.ndarray):
        raise ImageError(f"expected a path, bytes, a PIL image or an array, but got {type(image).__name__}.")
    if image.dtype != np.uint8 or image.ndim < 2 or image.shape[2:] not in [(), (1,), (3,), (4,)]:
        raise ImageError(
            f"expected a uint8 array of shape [H, W] or [H, W, 1, 3 or 4], but got {image.dtype} {list(image.shape)}."
        )
    return Image.fromarray(image[..., 0] if image.shape[2:] == (1,) else image)


def _open(source: bytes | Image.Image | NDArray[Any], preprocessing: Preprocessing) -> Image.Image:
    if not isinstance(source, bytes | bytearray | memoryview):
        image = as_pillow(source)
        check_size(image)
        return upright(image)
    data = bytes(source)
    try:
        image = Image.open(io.BytesIO(data), formats=FORMATS)
    except UnidentifiedImageError:
        raise ImageError(_why_unidentified(data[:256])) from None
    check_size(image)
    _check_hidden_work(image, data)
    skip_detail(image, preprocessing)
    return upright(image)


def skip_detail(image: Image.Image, preprocessing: Preprocessing) -> None:
    """A JPEG can be decoded at a half, a quarter or an eighth of its size, where the resize would drop the rest."""
    needed = round(preprocessing.size / preprocessing.crop_fraction)
    image.draft(None, (needed, needed))


def _why_unidentified(start: bytes) -> str:
    if not start:
        return "it is empty. Save or download it again."
    if start.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"<"):
        return "it is not an image but a web page or other markup. Download the picture itself."
    for format in FORMATS:
        if (accepts := Image.OPEN[format][1]) and accepts(start):
            return f"it is damaged (it starts as {format}, but its header cannot be read). Save or download it again."
    return f"it is not an image in a known format. Use one of {', '.join(FORMATS)}."


def upright(image: Image.Image) -> Image.Image:
    """Turned as its EXIF says. Pillow's `exif_transpose` also rewrites the EXIF, and fails on any odd tag in it."""
    image.load()  # This is when a TIFF turns itself.
    turn = turn_needed(image)
    return image if turn is None else image.transpose(turn)


def turn_needed(image: Image.Image) -> Image.Transpose | None:
    try:
        return _TURNS.get(image.getexif().get(Tag.Orientation, 1))
    except Exception:  # The EXIF is broken, which viewers pass over.
        return None


def check_size(image: Image.Image) -> None:
    if not 0 < image.width * image.height <= MAX_PIXELS:
        raise ImageError(
            f"it is {image.width} by {image.height} pixels. "
            f"Use an image of one pixel to {MAX_PIXELS // 10**6} megapixels."
        )
    if max(image.size) > MAX_ASPECT_RATIO * min(image.size):
        raise ImageError(
            f"it is {image.width} by {image.height} pixels. "
            f"Crop it to at most {MAX_ASPECT_RATIO} times as long as it is wide."
        )


def _check_hidden_work(image: Image.Image, data: bytes) -> None:
    """A file can cost far more to decode than its width and height suggest."""
    pixels = image.width * image.height
    # Each scan of a progressive JPEG passes over every pixel, and need take only a few bytes.
    if image.info.get("progressive") and data.count(_START_OF_SCAN) * pixels > _MAX_SCANS_AT_FULL_SIZE * MAX_PIXELS:
        raise ImageError("it has too many progressive scans for so many pixels. Save it as a baseline JPEG.")
    # A TIFF's tile is inflated whole, however little of it lies within the image.
    tags = getattr(image, "tag_v2", {})
    if int(tags.get(Tag.TileWidth, 0)) * int(tags.get(Tag.TileLength, 0)) > max(2 * pixels, _USUAL_TILE_PIXELS):
        raise ImageError("its tiles have far more pixels than the image. Save it again without tiles.")


def _render(image: Image.Image, preprocessing: Preprocessing) -> Image.Image:
    box = kept_box(*image.size, preprocessing)
    square = resample(eight_bit(image), box, preprocessing.size, preprocessing.interpolation)
    return on_white_in_srgb(square, image.info.get("icc_profile"))


def kept_box(width: int, height: int, preprocessing: Preprocessing) -> Box:
    """The part of an image that the encoder sees: left, top, right and bottom."""
    across, down = (width, height) if preprocessing.mode == "squash" else (min(width, height),) * 2
    left, top = (width - across * preprocessing.crop_fraction) / 2, (height - down * preprocessing.crop_fraction) / 2
    return left, top, width - left, height - top
