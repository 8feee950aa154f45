"""Decoding ordinary JPEGs on the GPU. Every other image goes to the CPU's decoder, which also words every error."""

import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import numpy as np
import torch
from PIL import ExifTags, Image
from PIL.Image import Transpose
from torch import Tensor
from torchvision.io import ImageReadMode, decode_jpeg  # type: ignore[import-untyped]

from ncg_sdk.gpu_encoder import probe_image
from ncg_sdk.images import ImageInput, Preprocessing
from ncg_sdk.runtime import Decoded, decode_each
from ncg_training.cuda.jpegs import Jpeg, ordinary_jpeg
from ncg_training.cuda.profiles import in_srgb
from ncg_training.cuda.resizing import FILTERS, resize
from ncg_training.cuda.streams import finish, own_stream, pinned, upload

_MOST_LEVELS_APART = 1.5
_GROUP_PIXELS = 50_000_000  # Bounds the memory of images that are decoded together.

# Pillow's turns, on `[N, H, W, 3]`. The crop is central and the result square, so they can come last.
_TURNS: dict[Transpose, Callable[[Tensor], Tensor]] = {
    Transpose.FLIP_LEFT_RIGHT: lambda pixels: pixels.flip(2),
    Transpose.ROTATE_180: lambda pixels: pixels.flip(1, 2),
    Transpose.FLIP_TOP_BOTTOM: lambda pixels: pixels.flip(1),
    Transpose.TRANSPOSE: lambda pixels: pixels.transpose(1, 2),
    Transpose.ROTATE_270: lambda pixels: pixels.transpose(1, 2).flip(2),
    Transpose.TRANSVERSE: lambda pixels: pixels.transpose(1, 2).flip(1, 2),
    Transpose.ROTATE_90: lambda pixels: pixels.transpose(1, 2).flip(1),
}


class GpuDecoder:
    """Its pixels are a tensor on `device`, ready on the calling thread's own stream."""

    def __init__(self, device: str) -> None:
        self._device = device

    def agrees_with_cpu(self, preprocessing: Preprocessing) -> bool:
        """Also a warm-up: the first JPEGs take a second, while libraries and kernels load."""
        card, exif, files = Image.fromarray(probe_image(max(128, preprocessing.size * 3 // 2))), Image.Exif(), []
        for orientation in range(1, 9):
            exif[ExifTags.Base.Orientation], file = orientation, io.BytesIO()
            card.crop((0, 4 * orientation, *card.size)).save(file, "JPEG", exif=exif)
            files.append(file.getvalue())
        if not (jpegs := list(_takes(files, preprocessing).values())):
            return False
        try:
            with own_stream(self._device):  # Not through `__call__`, where the CPU would cover for a failure.
                pixels = self._decode(jpegs * 4, preprocessing)[: len(files)].cpu().numpy()
        except RuntimeError:
            return False
        return bool(np.abs(pixels.astype(int) - decode_each(files, preprocessing).pixels).mean() < _MOST_LEVELS_APART)

    def __call__(self, images: Sequence[ImageInput], preprocessing: Preprocessing) -> Decoded:
        jpegs = _takes(images, preprocessing)
        parts: list[Tensor] = []
        done: list[int] = []
        with own_stream(self._device):
            for group in _groups(jpegs):
                with suppress(RuntimeError):  # One of them is damaged, and the CPU will say which.
                    parts.append(self._decode([jpegs[position] for position in group], preprocessing))
                    done += group
            rest = sorted(set(range(len(images))).difference(done))
            pixels, failures = decode_each([images[position] for position in rest], preprocessing)
            parts.append(upload(pixels, self._device))
            done += [position for index, position in enumerate(rest) if index not in failures]
            in_order = torch.cat(parts)[upload(np.argsort(done), self._device)]
        return Decoded(in_order, {rest[index]: error for index, error in failures.items()})

    def _decode(self, jpegs: list[Jpeg], preprocessing: Preprocessing) -> Tensor:
        files = pinned(np.frombuffer(b"".join(jpeg.data for jpeg in jpegs), np.uint8), self._device)
        # torchvision writes on a stream of its own, into memory that work queued on ours may still be reading.
        finish(self._device)
        decoded = decode_jpeg(list(files.split([len(jpeg.data) for jpeg in jpegs])), ImageReadMode.RGB, self._device)
        pixels = resize(decoded, [jpeg.shape for jpeg in jpegs], preprocessing).permute(0, 2, 3, 1)
        for turn, rows in self._rows_by([jpeg.turn for jpeg in jpegs]):
            pixels[rows] = _TURNS[turn](pixels[rows])
        for profile, rows in self._rows_by([jpeg.profile for jpeg in jpegs]):
            pixels[rows] = in_srgb(pixels[rows], profile)
        return pixels.round_().to(torch.uint8, memory_format=torch.contiguous_format)

    def _rows_by[Need](self, needs: list[Need | None]) -> Iterator[tuple[Need, Tensor]]:
        for need in {need for need in needs if need is not None}:
            yield need, upload(np.flatnonzero([each == need for each in needs]), self._device)


def _takes(images: Sequence[ImageInput], preprocessing: Preprocessing) -> dict[int, Jpeg]:
    """Those that the GPU can decode and resize, by position."""
    candidates = enumerate(images if preprocessing.interpolation in FILTERS else ())
    return {position: jpeg for position, image in candidates if (jpeg := ordinary_jpeg(image, preprocessing))}


def _groups(jpegs: dict[int, Jpeg]) -> Iterator[list[int]]:
    """Images of like size, as each is padded to the largest of its group."""
    group: list[int] = []
    width = height = 0
    for position, jpeg in sorted(jpegs.items(), key=lambda item: max(item[1].shape[:2])):
        width, height = max(width, jpeg.shape.width), max(height, jpeg.shape.height)
        if group and (len(group) + 1) * width * height > _GROUP_PIXELS:
            yield group
            group, width, height = [], jpeg.shape.width, jpeg.shape.height
        group.append(position)
    if group:
        yield group
