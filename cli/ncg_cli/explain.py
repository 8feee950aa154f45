"""`ncg explain`"""

from pathlib import Path
from typing import Annotated

import typer

from ncg_cli.options import DEFAULT_BUNDLE, BundleOption, ConfidenceOption, DeviceOption, DoOption, PrecisionOption


def explain(
    image: Annotated[str, typer.Argument(metavar="IMAGE", help="An image file.")],
    bundle: BundleOption = DEFAULT_BUNDLE,
    do: DoOption = None,
    output: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A .svg, .png or .html file. By default bird.jpg gives ./bird.why.svg."),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace a file that is not an earlier picture.")] = False,
    confidence: ConfidenceOption = None,
    device: DeviceOption = "auto",
    precision: PrecisionOption = "auto",
) -> None:
    """Draw the part of the graph that explains an answer."""
    from ncg_cli.terminal import show
    from ncg_sdk import drawing, load
    from ncg_sdk.interventions import parse_do

    facts, output = parse_do(do or ()), output or drawing.default_destination(image)
    drawing.check_destination(output, image, force)
    with load(bundle, device, precision) as model:
        prediction = model.predict(image, facts, confidence=confidence, questions=0, trace="all")
        drawing.save(model.graph, prediction, output, force)
    show([f"Wrote {output}"])
