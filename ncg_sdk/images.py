"""The one decoder: any image in, the encoder's pixels out, as a viewer would show them."""

import io
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
import pillow_heif
from numpy.typing import NDArray
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError

from ncg_sdk.arrays import Pixels
from ncg_sdk.errors import ImageError, first_line

pillow_heif.register_heif_opener()

ImageInput = str | os.PathLike[str] | bytes | Image.Image | NDArray[Any]

FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF")
MAX_BYTES = 128 * 2**20
MAX_PIXELS = 120_000_000
MAX_ASPECT_RATIO = 200  # A sliver costs far more to decode than a photo of as many pixels.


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
    except UnidentifiedImageError:
        cause = f"it is not an image in a known format. Use one of {', '.join(FORMATS)}."
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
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
        return ImageOps.exif_transpose(image)  # A copy: the caller's image stays as it is.
    if not source:
        raise ImageError("it is empty. Save or download it again.")
    image = Image.open(io.BytesIO(source), formats=FORMATS)
    check_size(image)
    needed = round(preprocessing.size / preprocessing.crop_fraction)
    image.draft(None, (needed, needed))  # JPEG can skip detail that the resize would drop.
    ImageOps.exif_transpose(image, in_place=True)
    return image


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


def _render(image: Image.Image, preprocessing: Preprocessing) -> Image.Image:
    profile = image.info.get("icc_profile")
    image = _resize(eight_bit(image), preprocessing)
    alpha = image.getchannel("A") if image.mode == "RGBA" else None
    image = _srgb(image, profile)
    if alpha is not None:
        image = Image.composite(image, Image.new("RGB", image.size, "white"), alpha)
    return image


def eight_bit(image: Image.Image) -> Image.Image:
    """In a mode that resizes smoothly: L, RGB, RGBA or CMYK."""
    if image.mode.startswith(("I", "F")):
        # Pillow's own conversion clips at 255, which turns 16-bit grey white.
        values = np.asarray(image, dtype=np.float32)
        white = 65535 if image.mode != "F" else 1 if values.max() <= 1 else 255
        return Image.fromarray((values * (255 / white)).round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        return image.convert("RGBA")
    return image if image.mode in ("L", "RGB", "CMYK") else image.convert("RGB")


def kept_box(width: int, height: int, preprocessing: Preprocessing) -> tuple[float, float, float, float]:
    """The part of an image that the encoder sees: left, top, right and bottom."""
    across, down = (width, height) if preprocessing.mode == "squash" else (min(width, height),) * 2
    left, top = (width - across * preprocessing.crop_fraction) / 2, (height - down * preprocessing.crop_fraction) / 2
    return left, top, width - left, height - top


def _resize(image: Image.Image, preprocessing: Preprocessing) -> Image.Image:
    return image.resize(
        (preprocessing.size, preprocessing.size),
        Image.Resampling[preprocessing.interpolation.upper()],
        box=kept_box(*image.size, preprocessing),
        reducing_gap=3,
    )


def _srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    if image.mode == "RGBA":
        image = image.convert("RGB")
    if profile:
        with suppress(ImageCms.PyCMSError):  # Viewers ignore a broken or mismatched profile too.
            return ImageCms.applyTransform(image, _to_srgb(profile, image.mode)) or image
    return image.convert("RGB")


@lru_cache(maxsize=16)
def _to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform:
    srgb = ImageCms.createProfile("sRGB")
    # Without its one-pixel cache, a transform can be shared between threads.
    return ImageCms.buildTransform(io.BytesIO(profile), srgb, mode, "RGB", flags=ImageCms.Flags.NOCACHE)
