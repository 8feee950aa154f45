"""`ncg eval`"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from ncg_cli.options import DEFAULT_BUNDLE, BundleOption, DeviceOption, JsonOption, LabelledOption


def evaluate(
    data: LabelledOption,
    bundle: BundleOption = DEFAULT_BUNDLE,
    as_json: JsonOption = False,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw the curves: .png, .svg or .pdf.")] = None,
    all_labels: Annotated[bool, typer.Option("--all-labels", help="List every label, not only the weakest.")] = False,
    outside: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Images of none of the labels, to see whether they are flagged.")
    ] = None,
    precision: Annotated[
        Literal["fp32", "int8"], typer.Option(case_sensitive=False, help="Which of the bundle's encoders to measure.")
    ] = "fp32",
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="For random priors, questions and wrong answers.")] = 0,
    device: DeviceOption = "auto",
) -> None:
    """Measure a bundle on labelled images: the test split, if --data has one."""
    import msgspec

    from ncg_cli.progress import TerminalProgress
    from ncg_cli.report_text import describe
    from ncg_cli.terminal import show
    from ncg_training import evaluation

    if plot:
        from ncg_training.evaluation.plot import check_destination, draw

        check_destination(plot)
    with TerminalProgress() as progress:
        report = evaluation.evaluate(bundle, data, outside, precision, seed, device, progress)
    if as_json:
        typer.echo(msgspec.json.encode(report))
    else:
        show(describe(report, all_labels))
    if plot:
        draw(report, plot)
