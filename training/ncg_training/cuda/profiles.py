"""Colour profiles for the GPU, as tables of what the CPU's decoder makes of each colour."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ncg_sdk.colours import on_white_in_srgb

GRAIN = 5  # Levels from one entry to the next. It divides 255.


@lru_cache(maxsize=64)
def srgb_table(profile: bytes) -> NDArray[Any]:
    """`[3, red, green, blue]`."""
    levels = np.arange(0, 256, GRAIN, dtype=np.uint8)
    colours = np.stack(np.meshgrid(levels, levels, levels, indexing="ij"))
    swatch = Image.fromarray(colours.reshape(3, 1, -1).transpose(1, 2, 0))
    return np.ascontiguousarray(np.asarray(on_white_in_srgb(swatch, profile)).transpose(2, 0, 1)).reshape(colours.shape)
