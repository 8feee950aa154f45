"""Every figure of a report, from features."""

import numpy as np

from ncg_sdk.bundle import REASONER, Bundle
from ncg_sdk.onnx_runtime import OnnxReasoner
from ncg_sdk.progress import SILENT, Progress
from ncg_training.evaluation import accuracy, caution
from ncg_training.evaluation.cases import Cases
from ncg_training.evaluation.interventions import CHOICES, intervened, segment_curve
from ncg_training.evaluation.questioning import QUESTIONERS, question_curve
from ncg_training.evaluation.report import Report
from ncg_training.examples import Examples
from ncg_training.features import Halves


def measure(
    bundle: Bundle, examples: Examples, outside: Halves | None = None, seed: int = 0, progress: Progress = SILENT
) -> Report:
    """`outside` has the features of images that are none of the labels."""
    graph, reasoner, familiarity = bundle.graph, OnnxReasoner(bundle.path / REASONER), bundle.familiarity()
    bundle.check_not_replaced()
    cases = Cases(graph, reasoner, examples, seed, progress)
    known, outsiders = caution.Judged(cases, familiarity), None
    if outside is not None:
        unlabelled = Examples.of(outside, np.zeros(len(outside), np.int64))
        others = caution.Judged(Cases(graph, reasoner, unlabelled, seed, progress), familiarity)
        outsiders = caution.outsiders(known, others)

    ranked, verdicts = accuracy.top_five(cases)
    labels = accuracy.by_label(graph, examples.labels, ranked[:, 0])
    interventions = {name: intervened(cases, name) for name in CHOICES}
    top1_all_priors = interventions["all_priors"].top1
    questions = {name: question_curve(cases, name, top1_all_priors) for name in QUESTIONERS}
    return Report(
        bundle=bundle.manifest.id,
        images=len(examples),
        top1=verdicts.top1,
        top5=float((ranked == examples.labels[:, None]).any(1).mean()),
        macro_f1=float(np.mean([label.f1 for label in labels])),
        calibrated=bundle.manifest.calibrated,
        ece=verdicts.ece,
        top1_all_priors=top1_all_priors,
        top1_after_questions=questions["informative"].top1,
        interventions=interventions,
        intervention_curve=segment_curve(cases),
        questions=questions,
        backing_off=caution.backing_off(cases),
        flagged_unfamiliar=known.flagged if known else None,
        outside=outsiders,
        confidence_bins=verdicts.bins(),
        mistakes=accuracy.mistakes(graph, examples.labels, ranked[:, 0]),
        labels=labels,
    )
