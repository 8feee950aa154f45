"""An evaluation, laid out for a terminal."""

from collections.abc import Iterable, Iterator

from ncg_cli.terminal import columns
from ncg_sdk.text import percent
from ncg_training.evaluation import Report

_WEAKEST = 10
_SEGMENTS_SHOWN = slice(None, None, 5)


def describe(report: Report, all_labels: bool) -> Iterator[str]:
    yield from _overview(report)
    for section in (_interventions, _segments, _questions, _backing_off, _mistakes):
        yield from ["", *section(report)]
    yield from ["", *_labels(report, all_labels)]


def _overview(report: Report) -> Iterator[str]:
    split = f" of the {report.split} split" if report.split else ""
    skipped = f" ({report.skipped:,} more were unreadable)" if report.skipped else ""
    yield f"{report.images:,} images{split}{skipped}, with the {report.encoder_precision} encoder"
    flagged = report.flagged_unfamiliar
    rows = [
        ["top-1", percent(report.top1)],
        ["top-5", percent(report.top5)],
        ["macro-F1", percent(report.macro_f1)],
        ["calibration error (ECE)", percent(report.ece) + ("" if report.calibrated else "; not calibrated")],
        ["flagged as unfamiliar", "the bundle has no data to judge by" if flagged is None else percent(flagged)],
    ]
    if outside := report.outside:
        areas = f"AUROC {outside.auroc:.3f} (top probability: {outside.top_probability_auroc:.3f})"
        rows.append([f"of {outside.images:,} outside images", f"{percent(outside.flagged)}; {areas}"])
    yield from columns(rows, "<<")


def _interventions(report: Report) -> Iterator[str]:
    rows = (
        _row(name.replace("_", " "), [row.top1, row.masked_top1, row.graph_alone_top1, row.ece, row.masked_ece])
        for name, row in report.interventions.items()
    )
    return _table(["True interventions", "top-1", "masked", "graph alone", "ECE", "masked ECE"], rows)


def _segments(report: Report) -> Iterator[str]:
    curve = report.intervention_curve
    rows = [_row("top-1", curve.top1[_SEGMENTS_SHOWN]), _row("graph alone", curve.graph_alone_top1[_SEGMENTS_SHOWN])]
    return _table(["Priors stated, general first", *map(str, curve.priors[_SEGMENTS_SHOWN])], rows)


def _questions(report: Report) -> Iterator[str]:
    rows = [_row(name.replace("_", " "), curve.top1) for name, curve in report.questions.items()]
    if gain := report.questions["informative"].gain:
        rows.insert(1, ["  share of all priors' gain", *(f"{share:.0%}" for share in gain)])
    return _table(["Top-1 after questions", *map(str, range(len(report.top1_after_questions)))], rows)


def _backing_off(report: Report) -> Iterator[str]:
    rows = (
        [
            *_row(f"{row.confidence:g}", [row.right, row.single_label]),
            f"{row.median_labels:g}",
            f"{row.mean_labels:.1f}",
        ]
        for row in report.backing_off
    )
    return _table(["Backing off to", "right", "one label", "median labels", "mean labels"], rows)


def _mistakes(report: Report) -> Iterator[str]:
    if not report.mistakes:
        return iter(["  No mistakes"])
    hops = ["unrelated" if row.hops is None else str(row.hops) for row in report.mistakes]
    return _table(["Mistakes, by hops up", *hops], [["images", *(f"{row.images:,}" for row in report.mistakes)]])


def _labels(report: Report, all_labels: bool) -> Iterator[str]:
    labels = sorted(report.labels, key=lambda label: label.f1)[: None if all_labels else _WEAKEST]
    rows = ([*_row(label.name, [label.precision, label.recall, label.f1]), f"{label.images:,}"] for label in labels)
    yield from _table(["Labels, weakest first", "precision", "recall", "F1", "images"], rows)
    if more := len(report.labels) - len(labels):
        yield f"  --all-labels lists the other {more:,}."


def _row(name: str, shares: Iterable[float]) -> list[str]:
    return [name, *map(percent, shares)]


def _table(header: list[str], rows: Iterable[list[str]]) -> Iterator[str]:
    return columns([header, *([f"  {name}", *cells] for name, *cells in rows)], "<".ljust(len(header), ">"))
