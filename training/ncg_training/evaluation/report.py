"""What `ncg eval --json` prints. Every share is a fraction."""

import msgspec


class LabelScores(msgspec.Struct, frozen=True):
    id: str
    name: str
    images: int
    precision: float
    recall: float
    f1: float


class Mistakes(msgspec.Struct, frozen=True):
    """Wrong answers that lie under a concept this many `hops` above the true label. None: under no such concept."""

    hops: int | None
    images: int


class ConfidenceBin(msgspec.Struct, frozen=True):
    images: int
    confidence: float
    top1: float


class Intervened(msgspec.Struct, frozen=True):
    """After true interventions: the model, its earlier probabilities with labels masked, and its top label score."""

    top1: float
    ece: float
    masked_top1: float
    masked_ece: float
    graph_alone_top1: float


class SegmentCurve(msgspec.Struct, frozen=True):
    """As the `priors` are set to their true values, a segment at a time, general before specific."""

    priors: list[int]
    top1: list[float]
    graph_alone_top1: list[float]


class QuestionCurve(msgspec.Struct, frozen=True):
    """From no questions up. `gain` is the share won of what all priors win, or None if they win nothing."""

    top1: list[float]
    gain: list[float] | None
    ece: list[float]


class BackingOff(msgspec.Struct, frozen=True):
    """Answers at one `confidence`: the share that are `right`, the share that name one label, and their breadth."""

    confidence: float
    right: float
    single_label: float
    median_labels: float
    mean_labels: float


class Outsiders(msgspec.Struct, frozen=True):
    """How well images of other things are told from the labelled ones."""

    images: int
    flagged: float
    auroc: float
    top_probability_auroc: float


class Report(msgspec.Struct, frozen=True, kw_only=True):
    """`flagged_unfamiliar` is None where the bundle has no data to judge by. `docs/evaluation.md` has the rest."""

    bundle: str
    split: str | None = None
    encoder_precision: str = "fp32"
    images: int
    skipped: int = 0
    top1: float
    top5: float
    macro_f1: float
    calibrated: bool
    ece: float
    top1_all_priors: float
    top1_after_questions: list[float]
    interventions: dict[str, Intervened]
    intervention_curve: SegmentCurve
    questions: dict[str, QuestionCurve]
    backing_off: list[BackingOff]
    flagged_unfamiliar: float | None
    outside: Outsiders | None = None
    confidence_bins: list[ConfidenceBin]
    mistakes: list[Mistakes]
    labels: list[LabelScores]
