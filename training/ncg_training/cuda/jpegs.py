"""Telling from its header whether a GPU would decode a file as the CPU's decoder does."""

import io
import os
from typing import NamedTuple

from PIL import Image, JpegImagePlugin

from ncg_sdk.colours import changes_colours
from ncg_sdk.images import ImageInput, Preprocessing, check_size, read_bytes, skip_detail, turn_needed
from ncg_training.cuda.resizing import Shape

_LEAST_SIDE, _MOST_PIXELS = 64, 52_000_000


class Jpeg(NamedTuple):
    data: bytes
    shape: Shape
    turn: Image.Transpose | None
    profile: bytes | None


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
    if not is_ycbcr or "progressive" in info:
        return None
    if min(width, height) < _LEAST_SIDE or width * height > _MOST_PIXELS:
        return None
    skip_detail(image, preprocessing)
    block, (_, across, down, _) = round(width / image.width), image.layer[0]
    repeats_colour = across > block * image.layer[1][1], down > block * image.layer[1][2]
    profile = info["icc_profile"] if info.get("icc_profile") and changes_colours(info["icc_profile"]) else None
    return Jpeg(data, Shape(width, height, block, repeats_colour), turn_needed(image), profile)
