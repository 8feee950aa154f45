"""`ncg ui`"""

from typing import Annotated

import typer

from ncg_cli.options import (
    DEFAULT_BUNDLE,
    AskableOption,
    BundleOption,
    ConfidenceOption,
    DeviceOption,
    PrecisionOption,
    ReliabilityOption,
)


def ui(
    bundle: BundleOption = DEFAULT_BUNDLE,
    port: Annotated[int, typer.Option(metavar="P", min=0, max=65535, help="0 takes any free port.")] = 8765,
    open_browser: Annotated[bool, typer.Option("--open", help="Open the page in a browser.")] = False,
    confidence: ConfidenceOption = None,
    askable: AskableOption = None,
    reliability: ReliabilityOption = 1.0,
    device: DeviceOption = "auto",
    precision: PrecisionOption = "auto",
) -> None:
    """Serve a page, to this machine only, on which to question the classifier."""
    from contextlib import suppress

    from ncg_sdk import load
    from ncg_sdk.page import PageServer

    with (
        load(bundle, device, precision) as model,
        PageServer(model, port, confidence=confidence, askable=askable or None, reliability=reliability) as server,
        suppress(KeyboardInterrupt),
    ):
        typer.echo(f"Serving {server.url} (Ctrl-C stops it)")
        if open_browser:
            typer.launch(server.url)
        server.serve_forever()
