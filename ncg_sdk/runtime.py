"""What it takes to run a bundle. onnxruntime implements this in `onnx_runtime`; others can be passed in."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from ncg_sdk.arrays import Floats, Pixels
from ncg_sdk.errors import ImageError
from ncg_sdk.images import ImageInput, Preprocessing, decode


class Reasoning(NamedTuple):
    """The reasoner's outputs, by their ONNX names. Each has a leading batch axis."""

    probabilities: Floats  # [labels]
    logits: Floats  # [concepts]; a score is the sigmoid of one
    values: Floats  # [concepts]; the logits before the update function, where there is one
    evidence: Floats  # [concepts]
    messages: Floats  # [edges]

    def row(self, index: int) -> "Reasoning":
        return Reasoning(*(output[index] for output in self))


class ImageEncoder(Protocol):
    """The slow half. It is fastest with `streams` threads calling it, each with up to `batch_size` images."""

    description: str
    streams: int
    batch_size: int

    def __call__(self, pixels: Pixels) -> Floats:
        """`[N, H, W, 3]` to `[N, width]`."""


class GraphReasoner(Protocol):
    """The fast half, repeated for each intervention."""

    def __call__(self, features: Floats, do_mask: Floats, do_value: Floats) -> Reasoning:
        """`[N, width]` and twice `[N, concepts]` in."""


class Runtime(NamedTuple):
    """Both halves are thread-safe, and no row's result depends on another row."""

    encoder: ImageEncoder
    reasoner: GraphReasoner


def encode_decodable(
    encoder: ImageEncoder, images: Sequence[ImageInput], preprocessing: Preprocessing
) -> list[Floats | ImageError]:
    """Each image's features, from one call of the encoder. An image that cannot be decoded fails alone."""
    decoded: list[Pixels | ImageError] = []
    for image in images:
        try:
            decoded.append(decode(image, preprocessing))
        except ImageError as error:
            decoded.append(error)
    good = [pixels for pixels in decoded if not isinstance(pixels, ImageError)]
    features = iter(encoder(np.stack(good)) if good else ())
    return [item if isinstance(item, ImageError) else next(features).copy() for item in decoded]
