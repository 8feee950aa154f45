"""The effect of each concept on its children, with the image's features as the confounder."""

from ncg_training.effects.doubly_robust import drl
from ncg_training.effects.estimates import Effects
from ncg_training.effects.matching import psm
from ncg_training.effects.taxonomy import closed_form_psm, graph_effects

__all__ = ["Effects", "closed_form_psm", "drl", "graph_effects", "psm"]
