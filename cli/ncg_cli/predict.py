"""`ncg predict`"""

from typing import Annotated, Literal

import typer

from ncg_cli.options import (
    DEFAULT_BUNDLE,
    AskableOption,
    BundleOption,
    ConfidenceOption,
    DeviceOption,
    DoOption,
    JsonOption,
    PrecisionOption,
    ReliabilityOption,
    RuntimeOption,
    TopOption,
    runtime_named,
)


def predict(
    images: Annotated[list[str], typer.Argument(metavar="IMAGE...", help="Image files.")],
    bundle: BundleOption = DEFAULT_BUNDLE,
    do: DoOption = None,
    top: TopOption = 5,
    confidence: ConfidenceOption = None,
    concept: Annotated[
        list[str] | None, typer.Option("--concept", metavar="CONCEPT", help="Show this one's probability. Repeatable.")
    ] = None,
    questions: Annotated[int, typer.Option(metavar="N", min=0, help="How many questions to suggest.")] = 1,
    askable: AskableOption = None,
    reliability: ReliabilityOption = 1.0,
    trace: Annotated[
        Literal["none", "default", "all"], typer.Option(case_sensitive=False, help="How much reasoning to show.")
    ] = "default",
    as_json: JsonOption = False,
    device: DeviceOption = "auto",
    precision: PrecisionOption = "auto",
    runtime: RuntimeOption = "auto",
) -> None:
    """Classify images, given what you know of them, and show why."""
    import json

    from ncg_cli.prediction_text import describe
    from ncg_cli.terminal import explain_failure, show
    from ncg_sdk import ImageError, Options, load
    from ncg_sdk.interventions import parse_do

    facts, failed = parse_do(do or ()), False
    options = Options.of(
        top=top,
        confidence=confidence,
        concepts=concept,
        questions=questions,
        askable=askable or None,
        reliability=reliability,
        trace=trace,
    )
    with load(bundle, device, precision, runtime_named(runtime, for_long=False)) as model:
        for image, result in zip(images, model.predict_many(images, facts, **options.as_keywords()), strict=True):
            if isinstance(result, ImageError):
                failed = True
                typer.echo(explain_failure(result), err=True)
                if as_json:
                    typer.echo(json.dumps({"image": image, "error": str(result)}))
            elif as_json:
                typer.echo(json.dumps(result.to_dict()))
            else:
                show([*describe(result, model.graph), ""])
    raise typer.Exit(int(failed))
