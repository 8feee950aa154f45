"""A copy of a training image is never held out, wherever it was filed."""

import numpy as np
import pytest

from ncg_training.examples import Examples
from ncg_training.validation import make_folds


@pytest.mark.parametrize("filed_under", ["the same label", "another label", "another group"])
def test_copies_do_not_straddle_a_validation_split(filed_under):
    photos = np.random.default_rng(0).normal(size=(100, 32)).astype(np.float16)
    photo_of = np.r_[:100, :30]
    labels = (photo_of + (filed_under == "another label") * (np.arange(130) >= 100)) % 2
    groups = [f"day {row // 5}" for row in range(130)] if filed_under == "another group" else None
    folds = make_folds(Examples.of(photos[photo_of], labels), groups, np.random.default_rng(0))
    assert set(range(30, 100)) <= {photo for fold in folds for photo in photo_of[fold.held_out.rows]}
    for fold in folds:
        assert not {*photo_of[fold.train.rows]} & {*photo_of[fold.held_out.rows]}
