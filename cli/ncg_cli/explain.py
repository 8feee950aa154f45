"""`ncg explain`"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from ncg_cli.options import (
    DEFAULT_BUNDLE,
    BundleOption,
    ConfidenceOption,
    DeviceOption,
    DoOption,
    JsonOption,
    PrecisionOption,
)

if TYPE_CHECKING:
    from ncg_sdk import Model, Options


class _Output(NamedTuple):
    file: Path | None
    force: bool
    as_json: bool
    top: int


def explain(
    image: Annotated[str, typer.Argument(metavar="IMAGE", help="An image file or, with --effects, a folder of them.")],
    bundle: BundleOption = DEFAULT_BUNDLE,
    do: DoOption = None,
    effects: Annotated[
        bool, typer.Option("--effects", help="Print each concept's effect, and what would give the runner-up.")
    ] = False,
    label: Annotated[
        str | None, typer.Option("--label", metavar="LABEL", help="Print the effects on this label, not the answer.")
    ] = None,
    top: Annotated[int, typer.Option(metavar="K", min=1, help="How many effects the table shows.")] = 25,
    as_json: JsonOption = False,
    output: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="A .svg, .png or .html file; for a folder, .csv. Without --effects or --json, ./NAME.why.svg.",
        ),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace a file that this command did not write.")] = False,
    confidence: ConfidenceOption = None,
    device: DeviceOption = "auto",
    precision: PrecisionOption = "auto",
) -> None:
    """Draw the part of the graph that explains an answer, or measure which concepts caused it."""
    from ncg_sdk import Options, load
    from ncg_sdk.interventions import parse_do

    questions = None if as_json else 0  # The JSON is that of `ncg predict`.
    options = Options.of(
        confidence=confidence, questions=questions, effects=effects or label is not None, effects_on=label
    )
    run = _explain_folder if Path(image).is_dir() else _explain_image
    run(
        partial(load, bundle, device, precision),
        image,
        parse_do(do or ()),
        options,
        _Output(output, force, as_json, top),
    )


def _explain_image(
    load: Callable[[], Model], image: str, facts: dict[str, float], options: Options, output: _Output
) -> None:
    import json

    from ncg_cli.effects_text import effects_lines
    from ncg_cli.prediction_text import answer_lines
    from ncg_cli.terminal import show
    from ncg_sdk import ImageError, drawing

    picture = output.file or (None if options.effects or output.as_json else drawing.default_destination(image))
    if picture:
        drawing.check_destination(picture, image, output.force)
    with load() as model:
        try:
            prediction = model.predict(image, facts, **options.as_keywords())
        except ImageError as error:
            if output.as_json:
                typer.echo(json.dumps({"image": image, "error": str(error)}))
            raise
        if output.as_json:
            typer.echo(json.dumps(prediction.to_dict()))
        elif prediction.effects:
            show(answer_lines(prediction, model.graph))
            show(effects_lines(prediction.effects, prediction.do, model.graph, output.top))
        if picture:
            whole = model.intervene(prediction, facts, confidence=options.confidence, questions=0, trace="all")
            drawing.save(model.graph, whole, picture, output.force)
            _report_written(picture, output)


def _explain_folder(
    load: Callable[[], Model], folder: str, facts: dict[str, float], options: Options, output: _Output
) -> None:
    import json

    from ncg_cli.effects_text import average_lines
    from ncg_cli.progress import TerminalProgress
    from ncg_cli.terminal import explain_failure, show
    from ncg_sdk import ImageError, NcgError
    from ncg_sdk.effects import spreadsheet
    from ncg_sdk.effects.average import average_effects, images_in

    if not options.effects:
        raise NcgError(f"{folder} is a folder. Name one image to draw, or add --effects to average over them all.")
    if output.file:
        spreadsheet.check_destination(output.file, output.force)
    images = images_in(folder)
    with load() as model, TerminalProgress() as progress:
        averages = average_effects(model, progress.track(images, "Measuring effects"), facts, options.effects_on)
    for failure in averages.failures:
        typer.echo(explain_failure(ImageError(failure.error)), err=True)
    if output.as_json:
        typer.echo(json.dumps(averages.to_dict()))
    else:
        show(average_lines(folder, averages, model.graph, output.top))
    if output.file:
        spreadsheet.save(averages, output.file, output.force)
        _report_written(output.file, output)
    raise typer.Exit(int(bool(averages.failures)))


def _report_written(file: Path, output: _Output) -> None:
    from ncg_sdk.text import printable

    typer.echo(printable(f"Wrote {file}"), err=output.as_json)
