"""Cropping and resizing images of different sizes together, as two matrix products, with Pillow's filters."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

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


# JPEG's brightness and colour planes, from red, green and blue.
_TO_YCBCR = np.array([[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]], np.float32)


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
    """uint8 `[3, height, width]` each, to uint8 `[N, size, size, 3]`."""
    device = images[0].device.type
    dtype = torch.float16 if device == "cuda" else torch.float32
    width, height = (_rounded_up(max(sides)) for sides in ([s.width for s in shapes], [s.height for s in shapes]))
    canvas = torch.empty(3, len(images), height, width, dtype=torch.uint8, device=device)  # The margin gets no weight.
    corners = [sheet[:, : s.height, : s.width] for sheet, s in zip(canvas.unbind(1), shapes, strict=True)]
    torch._foreach_copy_(corners, list(images))
    spans = upload(np.array([_spans(shape, preprocessing) for shape in shapes], np.float32), device)
    across, down = (_weights(spans[:, axis], side, preprocessing, dtype) for axis, side in enumerate([width, height]))
    planes = down @ (_mix(_TO_YCBCR, canvas.to(dtype)) @ across.mT)
    return _mix(np.linalg.inv(_TO_YCBCR), planes).clamp_(0, 255).round_().permute(1, 2, 3, 0).to(torch.uint8)


def _rounded_up(side: int) -> int:
    return math.ceil(side / _CANVAS_STEP) * _CANVAS_STEP


def _mix(matrix: NDArray[Any], planes: Tensor) -> Tensor:
    return (upload(matrix, planes.device.type).to(planes.dtype) @ planes.flatten(1)).view(planes.shape)


def _spans(shape: Shape, preprocessing: Preprocessing) -> list[tuple[float, ...]]:
    """For each axis: where the crop starts and ends, in blocks; the block; the pixels; and whether colour repeats."""
    width, height, block, repeats = shape
    left, top, right, bottom = kept_box(math.ceil(width / block), math.ceil(height / block), preprocessing)
    return [(left, right, block, width, repeats[0]), (top, bottom, block, height, repeats[1])]


def _weights(spans: Tensor, side: int, preprocessing: Preprocessing, dtype: torch.dtype) -> Tensor:
    """What each of `side` pixels gives to each pixel of the result, by plane: `[3, N, size, side]`."""
    start, end, block, length, repeats = spans.T[..., None, None]
    step = (end - start) / preprocessing.size
    targets = start + step * (torch.arange(preprocessing.size, device=spans.device)[:, None] + 0.5)
    pixels = torch.arange(side, device=spans.device)
    distance = ((pixels // block + 0.5) - targets).to(dtype).abs_() / step.clamp(min=1).to(dtype)
    sharp = FILTERS[preprocessing.interpolation](distance.clamp_(max=2)) * (pixels < length)
    padded = functional.pad(sharp, (1, 1))
    smooth = torch.lerp(sharp, (padded[..., 2:] + padded[..., :-2]) / 2, (repeats / 2).to(dtype)) * (pixels < length)
    weights = torch.stack([sharp, smooth, smooth])
    return weights.div_(weights.sum(-1, keepdim=True))
