"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

import typer

DEFAULT_BUNDLE = Path("out")

BundleOption = Annotated[
    Path, typer.Option("--bundle", metavar="DIR", envvar="NCG_BUNDLE", help="The bundle's folder.")
]
DeviceOption = Annotated[
    Literal["auto", "cpu", "cuda"],
    typer.Option(case_sensitive=False, help="auto takes a GPU if one works; cuda insists on it."),
]
PrecisionOption = Annotated[
    Literal["auto", "fp32"],
    typer.Option(case_sensitive=False, help="auto takes the bundle's int8 encoder, if it has one."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
