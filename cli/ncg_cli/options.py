"""Options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

if TYPE_CHECKING:
    from ncg_sdk.onnx_runtime import RuntimeFactory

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
    typer.Option(case_sensitive=False, help="auto takes int8 on a CPU and fp16 on a GPU, where they are right."),
]
RuntimeName = Literal["auto", "onnxruntime", "torch"]
RuntimeOption = Annotated[
    RuntimeName, typer.Option(case_sensitive=False, help="What runs the encoder. torch needs an NVIDIA GPU.")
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


def runtime_named(name: RuntimeName, for_long: bool) -> RuntimeFactory:
    """torch takes seconds to start, so `auto` prefers it only for a job that runs `for_long`."""
    from ncg_sdk.onnx_runtime import onnx_runtime
    from ncg_training import cuda

    automatic = cuda.fastest_runtime if for_long else cuda.quickest_runtime
    return {"auto": automatic, "onnxruntime": onnx_runtime, "torch": cuda.torch_runtime}[name]
