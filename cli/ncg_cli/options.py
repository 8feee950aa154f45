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
DoOption = Annotated[
    list[str] | None,
    typer.Option("--do", metavar="CONCEPT=VALUE", help="A fact: 1 is true, 0 false, between them unsure. Repeatable."),
]
TopOption = Annotated[int, typer.Option(metavar="K", min=1, help="How many labels to show.")]
AskableOption = Annotated[
    list[str] | None,
    typer.Option(metavar="CONCEPT", help="Ask only about this. Repeatable. Default: every concept but the labels."),
]
ReliabilityOption = Annotated[
    float, typer.Option(metavar="P", help="The chance that an answer to a question is right, above 0.5.")
]
ConfidenceOption = Annotated[
    float | None, typer.Option(metavar="P", help="Also answer with the most specific concept that is this probable.")
]
LabelledOption = Annotated[
    Path, typer.Option("--data", metavar="DIR", help="A folder with a subfolder for each label, or a CSV.")
]
