import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from ncg_sdk.colours import on_white_in_srgb
from ncg_sdk.images import Preprocessing, kept_box
from ncg_sdk.resampling import resample

pytest.importorskip("cykooz_resizer")


@settings(max_examples=400)
@given(
    st.tuples(*[st.integers(1, 300)] * 2),
    st.sampled_from(["L", "LA", "RGB", "RGBA", "CMYK"]),
    st.builds(
        Preprocessing,
        st.integers(8, 100),
        st.sampled_from(["crop", "squash"]),
        st.floats(0.25, 1),
        st.sampled_from(["bilinear", "bicubic", "lanczos"]),
    ),
)
def test_the_simd_resizer_gives_pillows_pixels(spare, mode, preprocessing):
    size = tuple(math.ceil(preprocessing.size / preprocessing.crop_fraction) + pixels for pixels in spare)
    blotches = np.random.default_rng(size).integers(40, 216, (9, 9, len(mode)), np.uint8)
    image = Image.frombytes(mode, (9, 9), blotches.tobytes()).resize(size)
    box, side, interpolation = kept_box(*size, preprocessing), preprocessing.size, preprocessing.interpolation
    got, wanted = (
        np.asarray(on_white_in_srgb(square, None), int)
        for square in (
            resample(image, box, side, interpolation),
            image.resize((side, side), Image.Resampling[interpolation.upper()], box),
        )
    )
    # Each multiplies by the alpha and later divides by it, which rounds twice more.
    assert np.abs(got - wanted).max() <= (5 if mode.endswith("A") else 3)


@pytest.mark.parametrize("interpolation", ["bicubic", "lanczos"])
def test_an_enlargement_that_starts_on_a_pixels_centre_does_not_crash(interpolation):
    square = resample(Image.new("RGB", (65, 65), "red"), (16.25, 16.25, 48.75, 48.75), 65, interpolation)
    assert square.getcolors() == [(65 * 65, (255, 0, 0))]
