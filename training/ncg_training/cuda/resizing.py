"""Cropping and resizing images of different sizes together, as two matrix products, with Pillow's filters."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ncg_sdk.images import Preprocessing, kept_box
from ncg_training.cuda.streams import upload


def _cubic(distance: Tensor) -> Tensor:
    near, far = (1.5 * distance - 2.5) * distance**2 + 1, ((2.5 - 0.5 * distance) * distance - 4) * distance + 2
    return torch.where(distance < 1, near, far * (distance < 2))


FILTERS: dict[str, Callable[[Tensor], Tensor]] = {
    "bilinear": lambda distance: (1 - distance).clamp(min=0),
    "bicubic": _cubic,
}


class Shape(NamedTuple):
    """The CPU's decoder takes `block` by `block` pixels of a large JPEG as one, and the same is done here."""

    width: int
    height: int
    block: int


def resize(images: Sequence[Tensor], shapes: Sequence[Shape], preprocessing: Preprocessing) -> Tensor:
    """uint8 `[3, height, width]` each, to uint8 `[N, size, size, 3]`."""
    device = images[0].device.type
    dtype = torch.float16 if device == "cuda" else torch.float32
    # Tensor cores want multiples of eight.
    width, height = (-(-max(sides) // 8) * 8 for sides in ([s.width for s in shapes], [s.height for s in shapes]))
    canvas = torch.empty(len(images), 3, height, width, dtype=torch.uint8, device=device)  # The margin gets no weight.
    corners = [sheet[:, : shape.height, : shape.width] for sheet, shape in zip(canvas, shapes, strict=True)]
    torch._foreach_copy_(corners, list(images))
    spans = upload(np.array([_spans(shape, preprocessing) for shape in shapes], np.float32), device)
    across, down = (
        _weights(spans[:, axis], side, preprocessing).to(dtype) for axis, side in enumerate([width, height])
    )
    narrowed = (canvas.to(dtype).flatten(1, 2) @ across.mT).clamp_(0, 255).unflatten(1, (3, height))
    resized: Tensor = down[:, None] @ narrowed
    return resized.clamp_(0, 255).round_().permute(0, 2, 3, 1).to(torch.uint8)


def _spans(shape: Shape, preprocessing: Preprocessing) -> list[tuple[float, float, int, int]]:
    """For each axis: where the crop starts and ends, in blocks; the block; and the pixels."""
    width, height, block = shape
    left, top, right, bottom = kept_box(-(-width // block), -(-height // block), preprocessing)
    return [(left, right, block, width), (top, bottom, block, height)]


def _weights(spans: Tensor, side: int, preprocessing: Preprocessing) -> Tensor:
    """What each of `side` pixels gives to each pixel of the result, `[N, size, side]`."""
    start, end, block, length = spans.T[..., None, None]
    step = (end - start) / preprocessing.size
    targets = start + step * (torch.arange(preprocessing.size, device=spans.device)[:, None] + 0.5)
    pixels = torch.arange(side, device=spans.device)
    distance = ((pixels // block + 0.5) - targets).abs() / step.clamp(min=1)
    weights: Tensor = FILTERS[preprocessing.interpolation](distance) * (pixels < length)
    return weights / weights.sum(-1, keepdim=True)
