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
    st.tuples(*[st.integers(1, 500)] * 2),
    st.sampled_from(["L", "LA", "RGB", "RGBA", "CMYK"]),
    st.builds(
        Preprocessing,
        st.integers(8, 100),
        st.sampled_from(["crop", "squash"]),
        st.floats(0.05, 1),
        st.sampled_from(["bilinear", "bicubic", "lanczos"]),
    ),
)
def test_the_simd_resizer_gives_pillows_pixels(size, mode, preprocessing):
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
