"""What it takes to run a bundle. onnxruntime implements this in `onnx_runtime`; others can be passed in."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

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

    def row(self, index: int) -> Reasoning:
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


class Decoded(NamedTuple):
    """`pixels` is `[N, H, W, 3]`, with a row for each image that is not among the `failures`, which go by position.

    It is an array, or whatever else the same runtime's encoder takes.
    """

    pixels: Any
    failures: dict[int, ImageError]


Decoder = Callable[[Sequence[ImageInput], Preprocessing], Decoded]


def decode_each(images: Sequence[ImageInput], preprocessing: Preprocessing) -> Decoded:
    pixels = np.empty((len(images), preprocessing.size, preprocessing.size, 3), np.uint8)
    failures: dict[int, ImageError] = {}
    for position, image in enumerate(images):
        try:
            pixels[position - len(failures)] = decode(image, preprocessing)
        except ImageError as error:
            failures[position] = error
    return Decoded(pixels[: len(images) - len(failures)], failures)


class Runtime(NamedTuple):
    """Every part is thread-safe, and no row's result depends on what another row holds."""

    encoder: ImageEncoder
    reasoner: GraphReasoner
    decoder: Decoder = decode_each


def encode_decodable(
    encoder: ImageEncoder, images: Sequence[ImageInput], preprocessing: Preprocessing, decoder: Decoder = decode_each
) -> list[Floats | ImageError]:
    """Each image's features, from one call of the encoder. An image that cannot be decoded fails alone."""
    pixels, failures = decoder(images, preprocessing)
    features = iter(encoder(pixels) if len(pixels) else ())
    return [failures.get(position) or next(features).copy() for position in range(len(images))]


def cosine_distance(features: Floats, expected: Floats) -> float:
    if not np.isfinite(features).all():
        return np.inf
    return 1 - float(features @ expected / (np.linalg.norm(features) * np.linalg.norm(expected) + 1e-30))
