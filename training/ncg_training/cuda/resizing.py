"""From decoded JPEGs to the encoder's pixels: all that the CPU's decoder would do to each, as a job for the kernel."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import triton
from PIL.Image import Transpose
from torch import Tensor

from ncg_sdk.images import Preprocessing, kept_box
from ncg_training.cuda.jpegs import Jpeg
from ncg_training.cuda.profiles import GRAIN, srgb_table
from ncg_training.cuda.resize_kernel import resize_kernel
from ncg_training.cuda.streams import upload

FILTERS = ("bilinear", "bicubic")

# The crop is central and the result square, so a turn is only the order in which the result is read.
_TRANSPOSED = {Transpose.TRANSPOSE, Transpose.TRANSVERSE, Transpose.ROTATE_90, Transpose.ROTATE_270}
_RIGHT_TO_LEFT = {Transpose.FLIP_LEFT_RIGHT, Transpose.TRANSVERSE, Transpose.ROTATE_90, Transpose.ROTATE_180}
_BOTTOM_TO_TOP = {Transpose.FLIP_TOP_BOTTOM, Transpose.TRANSVERSE, Transpose.ROTATE_180, Transpose.ROTATE_270}


def resize_into(
    pixels: Tensor, jpegs: Mapping[int, Jpeg], decoded: Sequence[Tensor], preprocessing: Preprocessing
) -> None:
    """Fills the rows of `pixels`, `[N, size, size, 3]`, that `jpegs` names. Each of `decoded` is `[3, H, W]`."""
    device, size = pixels.device.type, preprocessing.size
    if [image.shape for image in decoded] != [(3, jpeg.shape.height, jpeg.shape.width) for jpeg in jpegs.values()]:
        raise RuntimeError("A JPEG has another size than its header gave.")  # The kernel would read past it.
    sources = [image.contiguous() for image in decoded]
    profiles = {jpeg.profile for jpeg in jpegs.values() if jpeg.profile}
    tables = {profile: upload(srgb_table(profile), device) for profile in profiles}
    addresses = {None: 0} | {profile: table.data_ptr() for profile, table in tables.items()}
    jobs = [
        (source.data_ptr(), addresses[jpeg.profile], row, *_geometry(jpeg, preprocessing))
        for (row, jpeg), source in zip(jpegs.items(), sources, strict=True)
    ]
    side = triton.next_power_of_2(size)
    tile, lanes = (256, 1) if device == "cuda" else (side**2, 1024 // side)  # Triton's interpreter wants few steps.
    launch = resize_kernel[len(jobs), math.ceil(size * size / tile)]
    is_cubic = preprocessing.interpolation == "bicubic"
    launch(
        upload(np.array(jobs, np.float64), device), pixels, size, is_cubic, GRAIN, tile, lanes, enable_fp_fusion=True
    )


def _geometry(jpeg: Jpeg, preprocessing: Preprocessing) -> tuple[float, ...]:
    """The crop's start and step along each axis are in blocks."""
    (width, height, block, repeats), turn, size = jpeg.shape, jpeg.turn, preprocessing.size
    left, top, right, bottom = kept_box(math.ceil(width / block), math.ceil(height / block), preprocessing)
    across = left, (right - left) / size, block, width, repeats[0], turn in _RIGHT_TO_LEFT
    down = top, (bottom - top) / size, block, height, repeats[1], turn in _BOTTOM_TO_TOP
    return turn in _TRANSPOSED, *across, *down
