"""Means, deviations and t-tests over the repeats, as data and as Markdown."""

import statistics
from collections.abc import Iterable, Iterator, Sequence

import msgspec
from scipy.stats import ttest_ind_from_stats

from ncg_training.recipes import Recipe


class Run(msgspec.Struct):
    """One trained model. `curve` is its top-1 from no priors told to all of them."""

    macro_f1: float
    curve: list[float]


class Figure(msgspec.Struct):
    """`p` is Welch's two-sided t-test against the table's first row, where the repeats allow one."""

    mean: float
    deviation: float | None
    p: float | None

    @classmethod
    def of(cls, values: Sequence[float], reference: Sequence[float]) -> Figure:
        if len(values) < 2:
            return cls(values[0], None, None)
        ours, p = _statistics(values), None
        if reference and ours[1] + statistics.stdev(reference) > 0:
            p = float(ttest_ind_from_stats(*ours, *_statistics(reference), equal_var=False).pvalue)
        return cls(ours[0], ours[1], p)

    def __str__(self) -> str:
        deviation = "" if self.deviation is None else f" ± {100 * self.deviation:.1f}"
        p = "" if self.p is None else " (p < 0.001)" if self.p < 0.001 else f" (p = {self.p:.2g})"
        return f"{100 * self.mean:.1f}{deviation}{p}"


class Row(msgspec.Struct):
    name: str
    top1: Figure
    macro_f1: Figure
    top1_all_priors: Figure
    curve: list[float]

    @classmethod
    def of(cls, name: str, runs: Sequence[Run], reference: Sequence[Run] = ()) -> Row:
        return cls(
            name,
            Figure.of([run.curve[0] for run in runs], [run.curve[0] for run in reference]),
            Figure.of([run.macro_f1 for run in runs], [run.macro_f1 for run in reference]),
            Figure.of([run.curve[-1] for run in runs], [run.curve[-1] for run in reference]),
            [statistics.mean(point) for point in zip(*(run.curve for run in runs), strict=True)],
        )


class Results(msgspec.Struct):
    """Every figure is a fraction."""

    encoder: str
    recipe: Recipe
    repeats: int
    train_images: int
    test_images: int
    tables: dict[str, list[Row]]


def compare(runs: dict[str, list[Run]]) -> list[Row]:
    first = next(iter(runs.values()))
    return [Row.of(name, repeats, () if repeats is first else first) for name, repeats in runs.items()]


def markdown(results: Results) -> Iterator[str]:
    yield (
        f"{results.encoder}: {results.train_images:,} training and {results.test_images:,} test images, "
        f"{results.repeats} repeats. Percent, mean ± standard deviation; p is against the first row."
    )
    for name, rows in results.tables.items():
        if name == "curve":
            header = ["segments told", *(row.name for row in rows)]
            points = enumerate(zip(*(row.curve for row in rows), strict=True))
            body = [[str(segment), *(f"{100 * top1:.1f}" for top1 in point)] for segment, point in points]
        else:
            header = [name, "top-1", "macro-F1", "top-1, all priors told"]
            body = [[row.name, str(row.top1), str(row.macro_f1), str(row.top1_all_priors)] for row in rows]
        yield from ["", *map(_table_row, [header, ["---"] * len(header), *body])]


def _statistics(values: Sequence[float]) -> tuple[float, float, int]:
    return statistics.mean(values), statistics.stdev(values), len(values)


def _table_row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"
