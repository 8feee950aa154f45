"""Options of the commands that train."""

from typing import Annotated, Any, Literal

import typer


def option(help: str, metavar: str | None = None) -> Any:
    return typer.Option(help=help, metavar=metavar, show_default=False, case_sensitive=False)


GraphOption = Annotated[str | None, option("Default: the folders of --data, or else imagenet.", "NAME|FILE")]
EncoderOption = Annotated[
    str | None, option("resnet50, clip-b32, siglip-b16, clip-l14, clip-h14, or any timm or open_clip model.", "NAME")
]
SeedOption = Annotated[int, option("Default: 0.", "N")]
EpochsOption = Annotated[int | None, option("Default: the recipe's.", "N")]
LearningRateOption = Annotated[float | None, option("Default: the recipe's.", "RATE")]
ProposerOption = Annotated[
    Literal["linear", "mlp"] | None, option("The paper's settings for Bird (linear, the default) or ImageNet (mlp).")
]
