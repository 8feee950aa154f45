"""`ncg calibrate`"""

from pathlib import Path
from typing import Annotated

import typer

from ncg_cli.options import DEFAULT_BUNDLE, BundleOption, DeviceOption, LabelledOption


def calibrate(
    data: LabelledOption,
    bundle: BundleOption = DEFAULT_BUNDLE,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="DIR", help="Write a new bundle, and leave this one.")
    ] = None,
    device: DeviceOption = "auto",
) -> None:
    """Fit a bundle's confidence to labelled images that it was not trained on."""
    from ncg_cli.manifest_text import describe
    from ncg_cli.progress import TerminalProgress
    from ncg_cli.terminal import show
    from ncg_sdk import Graph
    from ncg_training import recalibration

    with TerminalProgress() as progress:
        manifest = recalibration.calibrate(bundle, data, output, device, progress)
    show(["", f"Wrote {output or bundle}", *describe(manifest, Graph.load(output or bundle))])
