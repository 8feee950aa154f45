"""Images that a model is unsure of, for tests of questions, confidence and evaluation."""

import numpy as np
from hypothesis import strategies as st

from helpers import COLOURS, paint
from ncg_sdk.beliefs import Beliefs, Taxonomy
from strategies import dags


@st.composite
def beliefs(draw):
    """Any graph, with label probabilities that include ties, zeros and specks."""
    graph = draw(dags())
    weight = st.sampled_from([0, 1e-9, 1e-3, 1]) | st.floats(0.01, 1)
    weights = np.array(draw(st.lists(weight, min_size=len(graph.labels), max_size=len(graph.labels)).filter(any)))
    return Beliefs(Taxonomy(graph), (weights / weights.sum()).astype(np.float32))


def believing(graph, **probabilities):
    return Beliefs(Taxonomy(graph), np.float32([probabilities.get(label, 0) for label in graph.labels]))


def muddy_photo(model):
    """The blend of two colours of which the model is least sure whether it is warm."""
    ends = np.array([COLOURS["Warm/Red/crimson"], COLOURS["Cool/Blue/navy"]])
    blends = [paint((ends.T @ [share, 1 - share]).astype(int).tolist()) for share in np.linspace(0, 1, 60)]
    return min(blends, key=lambda photo: abs(model.predict(photo, concepts=["warm"]).concepts[0].probability - 0.5))
