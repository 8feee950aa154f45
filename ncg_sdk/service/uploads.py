"""Any image as the bytes of a file, which a server decodes to the pixels that a local model would see."""

import io
import os
from typing import Any, NamedTuple

from numpy.typing import NDArray
from PIL import Image

from ncg_sdk.errors import ImageError, first_line
from ncg_sdk.images import ImageInput, as_pillow, check_size, eight_bit, image_name, read_bytes, upright
from ncg_sdk.service.limits import check_bytes

_COMPRESS_FROM_PIXELS = 32_000_000  # Compressing is slower than sending, but a larger image may not fit without.


class Upload(NamedTuple):
    data: bytes
    name: str | None


def upload(image: ImageInput) -> Upload:
    if isinstance(image, str | os.PathLike):
        data = read_bytes(image)
    elif isinstance(image, bytes | bytearray | memoryview):
        data = bytes(image)
    else:
        data = _as_tiff(image)
    check_bytes(data)
    return Upload(data, image_name(image))


def _as_tiff(source: Image.Image | NDArray[Any]) -> bytes:
    """Of the lossless formats, only TIFF holds every mode that the decoder resizes in."""
    file = io.BytesIO()
    try:
        image = as_pillow(source)
        check_size(image)
        pixels = eight_bit(upright(image)).copy()
        pixels.info = {}  # An orientation that has been applied must not be applied again.
        large = image.width * image.height >= _COMPRESS_FROM_PIXELS
        compression = {"compression": "tiff_adobe_deflate", "tiffinfo": {317: 2}} if large else {}  # 317: predictor
        pixels.save(file, "TIFF", icc_profile=image.info.get("icc_profile"), **compression)
    except ImageError as error:
        raise ImageError(f"Cannot read the image: {error}") from None
    except Exception as error:  # Pillow decodes an opened file only now.
        raise ImageError(f"Cannot read the image: it is damaged ({first_line(error)}). Open it again.") from None
    return file.getvalue()
