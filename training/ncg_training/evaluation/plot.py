"""A report as four charts."""

from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ncg_sdk.errors import NcgError
from ncg_training.evaluation.report import Report

SUFFIXES = (".png", ".svg", ".pdf")


def check_destination(path: Path) -> None:
    """For refusing before a long evaluation, not after it."""
    if path.suffix.lower() not in SUFFIXES:
        raise NcgError(f"Cannot draw {path}: its format is unknown. End its name with one of {', '.join(SUFFIXES)}.")
    if not path.parent.is_dir() or path.is_dir():
        raise NcgError(f"Cannot write {path}. Name a file in a folder that exists.")


def draw(report: Report, path: Path) -> None:
    check_destination(path)
    figure = Figure(figsize=(11, 8), dpi=120, layout="constrained")
    figure.suptitle(f"Top-1 {report.top1:.1%} on {report.images:,} images ({report.encoder_precision} encoder)")
    for number, chart in enumerate([_questions, _interventions, _calibration, _mistakes], 1):
        axes = figure.add_subplot(2, 2, number)
        axes.spines[["top", "right"]].set_visible(False)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.grid(axis="y", alpha=0.25)
        chart(axes, report)
    figure.savefig(path)


def _questions(axes: Axes, report: Report) -> None:
    axes.axhline(report.top1_all_priors, color="grey", linestyle=":", label="all priors")
    for name, curve in report.questions.items():
        axes.plot(curve.top1, ".--" if name.startswith("noisy") else ".-", label=name.replace("_", " "))
    axes.set(title="Asking", xlabel="questions", ylabel="top-1")
    axes.legend(frameon=False)


def _interventions(axes: Axes, report: Report) -> None:
    curve = report.intervention_curve
    axes.plot(curve.priors, curve.top1, ".-", label="model")
    axes.plot(curve.priors, curve.graph_alone_top1, ".-", label="graph alone")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(title="True interventions", xlabel="priors stated, general first", ylabel="top-1")
    axes.legend(frameon=False)


def _calibration(axes: Axes, report: Report) -> None:
    bins = report.confidence_bins
    areas = [8 + 600 * bin.images / report.images for bin in bins]
    axes.plot([0, 1], [0, 1], color="grey", linestyle=":")
    axes.scatter([bin.confidence for bin in bins], [bin.top1 for bin in bins], areas, alpha=0.7)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.set(title=f"Calibration (error {report.ece:.1%})", xlabel="confidence; area counts images", ylabel="top-1")


def _mistakes(axes: Axes, report: Report) -> None:
    total = sum(row.images for row in report.mistakes)
    hops = ["none" if row.hops is None else str(row.hops) for row in report.mistakes]
    axes.bar(hops, [row.images / total for row in report.mistakes])
    axes.set(title=f"Mistakes ({total:,})", xlabel="hops up to a concept shared with the answer", ylabel="share")
