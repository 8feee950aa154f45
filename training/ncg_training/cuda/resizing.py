"""Cropping and resizing images of different sizes together, as two matrix products, with Pillow's filters."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ncg_sdk.images import Preprocessing, kept_box
from ncg_training.cuda.streams import upload

_CANVAS_STEP = 32  # Tensor cores want round sizes, and few sizes mean few kernels to load.


def _cubic(distance: Tensor) -> Tensor:
    near, far = (1.5 * distance - 2.5) * distance**2 + 1, ((2.5 - 0.5 * distance) * distance - 4) * distance + 2
    return torch.where(distance < 1, near, far)


# For distances from 0 to 2.
FILTERS: dict[str, Callable[[Tensor], Tensor]] = {
    "bilinear": lambda distance: (1 - distance).clamp(min=0),
    "bicubic": _cubic,
}


_LUMA = (0.299, 0.587, 0.114)  # JPEG's brightness, from red, green and blue.


class Shape(NamedTuple):
    """A decoded image, and what the CPU's decoder would have done to it, which is done here by the weights.

    That takes `block` by `block` pixels of a large JPEG as one. And along an axis where colour is stored at half
    size, it interpolates the colour that a GPU has only repeated. CLIP tells the two apart.
    """

    width: int
    height: int
    block: int
    repeats_colour: tuple[bool, bool]


def resize(images: Sequence[Tensor], shapes: Sequence[Shape], preprocessing: Preprocessing) -> Tensor:
    """uint8 `[3, height, width]` each, to `[N, 3, size, size]` in floating point, from 0 to 255."""
    device = images[0].device.type
    dtype = torch.float16 if device == "cuda" else torch.float32
    width, height = (_rounded_up(max(sides)) for sides in ([s.width for s in shapes], [s.height for s in shapes]))
    canvas = torch.zeros(len(images), 3, height, width, dtype=dtype, device=device)
    corners = [sheet[:, : s.height, : s.width] for sheet, s in zip(canvas.unbind(), shapes, strict=True)]
    torch._foreach_copy_(corners, list(images))
    spans = np.array([_spans(shape, preprocessing) for shape in shapes], np.float32)
    across, down = (_weights(spans[:, axis], side, preprocessing, canvas) for axis, side in enumerate([width, height]))
    sharp, smooth = (
        down[kind, :, None] @ (canvas.flatten(1, 2) @ across[kind].mT).unflatten(1, (3, height)) for kind in (0, 1)
    )
    # The colour of the one, with the brightness of the other.
    red, green, blue = (sharp - smooth).unbind(1)
    detail = (red * _LUMA[0]).add_(green, alpha=_LUMA[1]).add_(blue, alpha=_LUMA[2])
    return torch.clamp(smooth + detail[:, None], 0, 255)


def _rounded_up(side: int) -> int:
    return math.ceil(side / _CANVAS_STEP) * _CANVAS_STEP


def _spans(shape: Shape, preprocessing: Preprocessing) -> list[tuple[float, ...]]:
    """For each axis: where the crop starts and its step, in blocks; the block; the pixels; and if colour repeats."""
    width, height, block, repeats = shape
    left, top, right, bottom = kept_box(math.ceil(width / block), math.ceil(height / block), preprocessing)
    return [
        (left, (right - left) / preprocessing.size, block, width, repeats[0]),
        (top, (bottom - top) / preprocessing.size, block, height, repeats[1]),
    ]


def _weights(spans: NDArray[Any], side: int, preprocessing: Preprocessing, like: Tensor) -> Tensor:
    """What each of `side` pixels gives to each pixel of the result, sharply and smoothly: `[2, N, size, side]`."""
    reach = math.ceil(((2 * spans[:, 1].clip(min=1) + 1) * spans[:, 2]).max()) + 1  # No filter gets this far.
    start, step, block, length, repeats = upload(spans, like.device.type).T[..., None, None]
    targets = start + step * (torch.arange(preprocessing.size, device=like.device)[:, None] + 0.5)
    pixels = (targets * block).floor() + torch.arange(-reach, reach + 1, device=like.device)
    distance = (pixels // block + 0.5 - targets).abs() / step.clamp(min=1)
    inside = (pixels >= 0) & (pixels < length)
    sharp = FILTERS[preprocessing.interpolation](distance.clamp(max=2)) * inside
    smooth = torch.lerp(sharp, (sharp.roll(1, -1) + sharp.roll(-1, -1)) / 2, repeats / 2) * inside
    near = torch.stack([sharp, smooth])
    near = (near / near.sum(-1, keepdim=True)).to(like.dtype)
    return like.new_zeros(*near.shape[:3], side).scatter_add_(3, pixels.clamp(0, side - 1).long().expand_as(near), near)
