"""From pixels of any depth, colour space and transparency to 8-bit sRGB on white."""

import io
from contextlib import suppress
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms
from PIL.ExifTags import Base as Tag

_WITH_ALPHA = ("LA", "RGBA")
_WHITES = (1, 255, 65535, 2**31 - 1)


def eight_bit(image: Image.Image) -> Image.Image:
    """In a mode that resizes smoothly: L, LA, RGB, RGBA or CMYK."""
    if image.mode.startswith(("I", "F")):
        return _from_deep_grey(image)
    if image.mode in _WITH_ALPHA:
        return image
    if image.has_transparency_data:
        return image.convert("RGBA")
    return image if image.mode in ("L", "RGB", "CMYK") else image.convert("L" if image.mode == "1" else "RGB")


def on_white_in_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """For an image in one of `eight_bit`'s modes."""
    if image.mode not in _WITH_ALPHA:
        return _srgb(image, profile)
    colours = _srgb(image.convert(image.mode.removesuffix("A")), profile)
    return Image.composite(colours, Image.new("RGB", image.size, "white"), image.getchannel("A"))


@lru_cache(maxsize=16)
def changes_colours(profile: bytes) -> bool:
    """Whether it moves an RGB image by more than a level. Most are sRGB under one name or another."""
    swatch = np.stack(np.meshgrid(*[np.arange(0, 256, 15, dtype=np.uint8)] * 3), -1).reshape(1, -1, 3)
    return bool(np.abs(np.asarray(_through(profile, Image.fromarray(swatch)), int) - swatch).max() > 1)


def _from_deep_grey(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips at 255, which turns 16-bit grey white."""
    tiff_tags = getattr(image, "tag_v2", {})
    if image.mode.startswith("I;16"):
        white = 2 ** tiff_tags.get(Tag.BitsPerSample, (16,))[0] - 1
    else:
        white = _likely_white(image)
    white_is_zero = tiff_tags.get(Tag.PhotometricInterpretation) == 0
    scale, offset = (-255 / white, 255.5) if white_is_zero else (255 / white, 0.5)
    scalable = image if image.mode in ("I;16", "I", "F") else image.convert("I")
    grey = scalable.point(lambda value: value * scale + offset).convert("L")
    if (transparent := image.info.get("transparency")) is not None:
        grey.putalpha(Image.fromarray(np.asarray(image) != transparent))
    return grey


def _likely_white(image: Image.Image) -> int:
    """32-bit pixels state no range. This is the least of the usual ones that holds all but their highlights."""
    sample = np.nan_to_num(np.asarray(image.resize((64, 64), Image.Resampling.NEAREST)), posinf=0, neginf=0)
    bright = np.quantile(sample, 0.99)
    return next((white for white in _WHITES if bright < 2 * white), _WHITES[-1])


def _srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    if profile and (image.mode != "RGB" or changes_colours(profile)):
        return _through(profile, image)
    return image.convert("RGB")


def _through(profile: bytes, image: Image.Image) -> Image.Image:
    with suppress(ImageCms.PyCMSError):  # Viewers ignore a broken or mismatched profile too.
        return ImageCms.applyTransform(image, _to_srgb(profile, image.mode)) or image
    return image.convert("RGB")


@lru_cache(maxsize=16)
def _to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform:
    srgb = ImageCms.createProfile("sRGB")
    # Without its one-pixel cache, a transform can be shared between threads.
    return ImageCms.buildTransform(io.BytesIO(profile), srgb, mode, "RGB", flags=ImageCms.Flags.NOCACHE)
