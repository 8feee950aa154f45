"""What encoders on a GPU have in common, whichever library runs them."""

import threading
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from PIL import Image

from ncg_sdk.arrays import Floats, Pixels
from ncg_sdk.runtime import ImageEncoder, cosine_distance

TOLERANCE = 2e-4  # The cosine distance from the CPU's fp32 features. int8 is allowed ten times as much or more.


class GpuEncoder(ABC):
    """Pads each batch to one of a few `sizes`, because every new shape costs a GPU a search for its kernels.

    `exact` is the same encoder in fp32 on the CPU.
    """

    def __init__(self, description: str, sizes: tuple[int, ...], streams: int, exact: ImageEncoder) -> None:
        self.description, self.sizes, self.streams, self.batch_size = description, sizes, streams, max(sizes)
        self._exact, self._buffers_in_use = exact, threading.Lock()

    def __call__(self, pixels: Any) -> Floats:
        starts = range(0, len(pixels), self.batch_size)
        features = np.concatenate([self._encode(pixels[start : start + self.batch_size]) for start in starts])
        if (overflowed := ~np.isfinite(features).all(axis=1)).any():  # Half precision ends at 65,504.
            features[overflowed] = self._exact(self._on_host(pixels)[overflowed])
        return features

    def agrees_with_cpu(self, side: int) -> bool:
        """Tried at every batch size, which also warms each up."""
        probe = probe_image(side)[None]
        expected = self._exact(probe)[0]
        return all(
            cosine_distance(self._encode(probe.repeat(size, 0))[-1], expected) <= TOLERANCE for size in self.sizes
        )

    def _encode(self, pixels: Any) -> Floats:
        with self._buffers_in_use:
            return self._run(pixels, smallest_for(len(pixels), self.sizes))

    @abstractmethod
    def _run(self, pixels: Any, size: int) -> Floats:
        """The features of `pixels`, from a batch of `size`, in an array of their own."""

    def _on_host(self, pixels: Any) -> Pixels:
        return np.asarray(pixels)


def smallest_for(rows: int, sizes: tuple[int, ...]) -> int:
    return min(size for size in sizes if size >= rows)


def probe_image(side: int) -> Pixels:
    """Edges, texture and gradients, as a photo has."""
    fractal = Image.effect_mandelbrot((side, side), (-0.8, 0.05, -0.7, 0.15), 200)
    gradients = (gradient("L").resize((side, side)) for gradient in (Image.linear_gradient, Image.radial_gradient))
    return np.asarray(Image.merge("RGB", [fractal, *gradients]))
