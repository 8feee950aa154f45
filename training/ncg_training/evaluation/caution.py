"""How well a model holds back: by giving a broader answer, and by flagging what it does not know."""

import numpy as np
from sklearn.metrics import roc_auc_score

from ncg_sdk.backing_off import most_specific
from ncg_sdk.beliefs import Beliefs, Doubles
from ncg_sdk.errors import DataError
from ncg_sdk.familiarity import Familiarity, is_unfamiliar
from ncg_training.evaluation.cases import Batch, Cases
from ncg_training.evaluation.report import BackingOff, Outsiders

CONFIDENCES = (0.8, 0.9, 0.95, 0.99)


def backing_off(cases: Cases) -> list[BackingOff]:
    def answer(beliefs: Beliefs, confidence: float, label: int) -> tuple[bool, int]:
        """Whether it is right, and how many labels it leaves. Naming no concept leaves them all."""
        node = most_specific(beliefs, confidence)
        below = np.arange(len(cases.graph.labels)) if node is None else cases.graph.labels_under(node)
        return label in below, len(below)

    def trial(batch: Batch) -> list[list[tuple[bool, int]]]:
        each = (Beliefs(cases.taxonomy, row) for row in batch.plain.probabilities)
        return [
            [answer(beliefs, confidence, label) for confidence in CONFIDENCES]
            for beliefs, label in zip(each, batch.labels, strict=True)
        ]

    rights, breadths = np.concatenate(cases.run("Backing off", trial)).T
    return [
        BackingOff(
            confidence, float(right.mean()), float((left == 1).mean()), float(np.median(left)), float(left.mean())
        )
        for confidence, right, left in zip(CONFIDENCES, rights, breadths, strict=True)
    ]


class Judged:
    """The `familiarity` and the `top_probability` of each image that can be judged."""

    def __init__(self, cases: Cases, familiarity: Familiarity | None) -> None:
        def trial(batch: Batch) -> list[tuple[float | None, float]]:
            assert familiarity is not None
            rows = zip(batch.features, batch.plain.probabilities, strict=True)
            return [(familiarity(features, row), row.max()) for features, row in rows]

        batches = cases.run("Looking for the unfamiliar", trial) if familiarity else []
        rows = [row for batch in batches for row in batch if row[0] is not None]
        self.familiarity: Doubles
        self.familiarity, self.top_probability = np.array(rows, dtype=float).reshape(-1, 2).T

    def __len__(self) -> int:
        return len(self.familiarity)

    @property
    def flagged(self) -> float:
        return float(np.mean([bool(is_unfamiliar(share)) for share in self.familiarity]))


def outsiders(known: Judged, others: Judged) -> Outsiders:
    if not (known and others):
        raise DataError("The bundle has no data to judge these images by. Run `ncg calibrate`, or drop --outside.")
    is_known = np.arange(len(known) + len(others)) < len(known)
    return Outsiders(
        len(others),
        others.flagged,
        float(roc_auc_score(is_known, np.concatenate([known.familiarity, others.familiarity]))),
        float(roc_auc_score(is_known, np.concatenate([known.top_probability, others.top_probability]))),
    )
