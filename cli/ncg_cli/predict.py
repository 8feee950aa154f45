"""`ncg predict`"""

from typing import Annotated

import typer

from ncg_cli.options import DEFAULT_BUNDLE, BundleOption, DeviceOption, JsonOption, PrecisionOption


def predict(
    images: Annotated[list[str], typer.Argument(metavar="IMAGE...", help="Image files.")],
    bundle: BundleOption = DEFAULT_BUNDLE,
    do: Annotated[
        list[str] | None,
        typer.Option(metavar="CONCEPT=VALUE", help="A fact: 1 is true, 0 false, between them unsure. Repeatable."),
    ] = None,
    top: Annotated[int, typer.Option(metavar="K", min=1, help="How many labels to show.")] = 5,
    as_json: JsonOption = False,
    device: DeviceOption = "auto",
    precision: PrecisionOption = "auto",
) -> None:
    """Classify images, given what you know of them, and show why."""
    import json

    from ncg_cli.prediction_text import describe
    from ncg_cli.terminal import explain_failure, show
    from ncg_sdk import ImageError, load
    from ncg_sdk.interventions import parse_do

    facts, failed = parse_do(do or ()), False
    with load(bundle, device, precision) as model:
        for image, result in zip(images, model.predict_many(images, facts, top), strict=True):
            if isinstance(result, ImageError):
                failed = True
                typer.echo(explain_failure(result), err=True)
                if as_json:
                    typer.echo(json.dumps({"image": image, "error": str(result)}))
            elif as_json:
                typer.echo(json.dumps(result.to_dict()))
            else:
                show([*describe(result), ""])
    raise typer.Exit(int(failed))
