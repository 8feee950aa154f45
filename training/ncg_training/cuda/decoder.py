"""Decoding ordinary JPEGs on the GPU. Every other image goes to the CPU's decoder, which also words every error."""

import io
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
import torch
from PIL import ExifTags, Image
from torch import Tensor
from torchvision.io import ImageReadMode, decode_jpeg  # type: ignore[import-untyped]

from ncg_sdk.errors import DeviceError, first_line
from ncg_sdk.gpu_encoder import probe_image
from ncg_sdk.images import ImageInput, Preprocessing
from ncg_sdk.runtime import Decoded, decode_each
from ncg_training.cuda.jpegs import Jpeg, ordinary_jpeg
from ncg_training.cuda.resizing import FILTERS, resize_into
from ncg_training.cuda.streams import finish, own_stream, upload

_MOST_LEVELS_APART = 1.5
_GROUP_PIXELS = 100_000_000  # Bounds the memory of images that are decoded together.


class GpuDecoder:
    """Its pixels are a tensor on `device`, ready on the calling thread's own stream."""

    def __init__(self, device: str) -> None:
        self._device = device

    def check(self, preprocessing: Preprocessing) -> None:
        """Raises unless it gives the CPU's pixels. Also a warm-up: the first JPEGs take seconds, while code loads."""
        card, exif, files = Image.fromarray(probe_image(max(128, preprocessing.size * 3 // 2))), Image.Exif(), []
        for orientation in range(1, 9):
            exif[ExifTags.Base.Orientation], file = orientation, io.BytesIO()
            card.crop((0, 4 * orientation, *card.size)).save(file, "JPEG", exif=exif)
            files.append(file.getvalue())
        if not (jpegs := _takes(files, preprocessing)):
            raise DeviceError(f"The GPU cannot resize by {preprocessing.interpolation}.")
        try:
            with own_stream(self._device):  # Not through `__call__`, where the CPU would cover for a failure.
                self._decode_into(pixels := self._blank(len(files), preprocessing), jpegs, preprocessing)
                gaps = np.abs(pixels.cpu().numpy().astype(int) - decode_each(files, preprocessing).pixels)
        except Exception as error:  # Triton raises many types, as when it finds no C compiler.
            raise DeviceError(f"The GPU cannot decode JPEGs: {first_line(error)}.") from error
        if gaps.mean() >= _MOST_LEVELS_APART:
            raise DeviceError("The GPU does not decode JPEGs as the CPU does.")

    def __call__(self, images: Sequence[ImageInput], preprocessing: Preprocessing) -> Decoded:
        left, failures = set(range(len(images))), {}
        with own_stream(self._device):
            pixels = self._blank(len(images), preprocessing)
            for group in _groups(_takes(images, preprocessing)):
                with suppress(RuntimeError):  # One of them is damaged, and the CPU will say which.
                    self._decode_into(pixels, group, preprocessing)
                    left -= group.keys()
            if rest := sorted(left):
                decoded = decode_each([images[position] for position in rest], preprocessing)
                failures = {rest[index]: error for index, error in decoded.failures.items()}
                pixels[self._rows(sorted(left - failures.keys()))] = upload(decoded.pixels, self._device)
            if failures:
                pixels = pixels[self._rows([row for row in range(len(images)) if row not in failures])]
        return Decoded(pixels, failures)

    def _decode_into(self, pixels: Tensor, jpegs: dict[int, Jpeg], preprocessing: Preprocessing) -> None:
        data = [jpeg.data for jpeg in jpegs.values()]
        files = torch.frombuffer(bytearray().join(data), dtype=torch.uint8).split([len(file) for file in data])
        # torchvision writes on a stream of its own, into memory that work queued on ours may still be reading.
        finish(self._device)
        resize_into(pixels, jpegs, decode_jpeg(list(files), ImageReadMode.RGB, self._device), preprocessing)

    def _blank(self, rows: int, preprocessing: Preprocessing) -> Tensor:
        return torch.empty(rows, preprocessing.size, preprocessing.size, 3, dtype=torch.uint8, device=self._device)

    def _rows(self, positions: list[int]) -> Tensor:
        return upload(np.array(positions, np.int64), self._device)


def _takes(images: Sequence[ImageInput], preprocessing: Preprocessing) -> dict[int, Jpeg]:
    """Those that the GPU can decode and resize, by position."""
    candidates = enumerate(images if preprocessing.interpolation in FILTERS else ())
    return {position: jpeg for position, image in candidates if (jpeg := ordinary_jpeg(image, preprocessing))}


def _groups(jpegs: dict[int, Jpeg]) -> Iterator[dict[int, Jpeg]]:
    group: dict[int, Jpeg] = {}
    room = _GROUP_PIXELS
    for position, jpeg in jpegs.items():
        if group and jpeg.shape.width * jpeg.shape.height > room:
            yield group
            group, room = {}, _GROUP_PIXELS
        group[position] = jpeg
        room -= jpeg.shape.width * jpeg.shape.height
    if group:
        yield group
