"""Causal attribution for torch models. The charts are in `plots`, so that importing this loads no matplotlib."""

from ncg_training.attribution.checks import AttributionError
from ncg_training.attribution.comparison import Disagreement, disagreements
from ncg_training.attribution.feedforward import average_causal_effect
from ncg_training.attribution.recurrent import sequence_causal_effect, time_lag
from ncg_training.attribution.result import Attribution

__all__ = [
    "Attribution",
    "AttributionError",
    "Disagreement",
    "average_causal_effect",
    "disagreements",
    "sequence_causal_effect",
    "time_lag",
]
