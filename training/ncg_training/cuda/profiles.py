"""Colour profiles on the GPU, as tables of what the CPU's decoder makes of each colour."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor
from torch.nn.functional import grid_sample

from ncg_sdk.colours import on_white_in_srgb
from ncg_training.cuda.streams import upload

_LEVELS = np.arange(0, 256, 5, dtype=np.uint8)


def in_srgb(pixels: Tensor, profile: bytes) -> Tensor:
    """`[N, H, W, 3]` in floating point, from 0 to 255."""
    table = upload(_table(profile), pixels.device.type).float()
    looked_up = grid_sample(table[None], pixels[None].float() / 127.5 - 1, align_corners=True, padding_mode="border")
    return looked_up[0].permute(1, 2, 3, 0).to(pixels.dtype)


@lru_cache(maxsize=64)
def _table(profile: bytes) -> NDArray[Any]:
    """`[3, blue, green, red]`, the order in which `grid_sample` reads a point."""
    colours = np.stack(np.meshgrid(_LEVELS, _LEVELS, _LEVELS, indexing="ij")[::-1])
    swatch = Image.fromarray(colours.reshape(3, 1, -1).transpose(1, 2, 0))
    return np.asarray(on_white_in_srgb(swatch, profile)).transpose(2, 0, 1).reshape(colours.shape)
