"""Telling from its header whether a GPU would decode a file as the CPU's decoder does."""

import io
import os
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from PIL import Image, JpegImagePlugin

from ncg_sdk.images import ImageInput, Preprocessing, check_size, decode, read_bytes, skip_detail, turn_needed
from ncg_training.cuda.resizing import Shape

_MOST_PIXELS = 52_000_000


class Jpeg(NamedTuple):
    data: bytes
    shape: Shape
    turn: Image.Transpose | None


def ordinary_jpeg(image: ImageInput, preprocessing: Preprocessing) -> Jpeg | None:
    try:
        # A pipe could not be read again by the CPU's decoder.
        is_file = isinstance(image, str | os.PathLike) and os.path.isfile(image)  # noqa: PTH113
        data = read_bytes(image) if is_file else image  # type: ignore[arg-type]
        # A GPU fills in the rest of a file that is cut short, without a word.
        return _read_header(data, preprocessing) if isinstance(data, bytes) and data.endswith(b"\xff\xd9") else None
    except Exception:  # Parsers raise many types on damaged files.
        return None


def _read_header(data: bytes, preprocessing: Preprocessing) -> Jpeg | None:
    image = JpegImagePlugin.JpegImageFile(io.BytesIO(data))
    check_size(image)
    (width, height), info = image.size, image.info
    channel_ids = bytes(layer[0] for layer in image.layer)
    is_ycbcr = image.mode == "RGB" and info.get("adobe_transform", 1) == 1 and channel_ids != b"RGB"
    if not is_ycbcr or "progressive" in info or not _is_srgb(info.get("icc_profile")):
        return None
    # The two decoders spread colour differently between pixels, which would show in an image that is enlarged.
    if min(width, height) < preprocessing.size or width * height > _MOST_PIXELS:
        return None
    skip_detail(image, preprocessing)
    block, (_, across, down, _) = round(width / image.width), image.layer[0]
    repeats_colour = across > block * image.layer[1][1], down > block * image.layer[1][2]
    return Jpeg(data, Shape(width, height, block, repeats_colour), turn_needed(image))


@lru_cache(maxsize=64)
def _is_srgb(profile: bytes | None) -> bool:
    """Whether applying the profile leaves colours as they are, whatever it is called."""
    colours = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)
    swatch = Image.fromarray(colours)
    swatch.info["icc_profile"] = profile
    return bool(np.abs(decode(swatch, Preprocessing(32)).astype(int) - colours).mean() < 0.5)
