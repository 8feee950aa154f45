"""`ncg reproduce`"""

from pathlib import Path
from typing import Annotated

import typer

from ncg_cli.options import DeviceOption, JsonOption
from ncg_cli.training_options import (
    EncoderOption,
    EpochsOption,
    GraphOption,
    LearningRateOption,
    ProposerOption,
    SeedOption,
    option,
)


def reproduce(
    data: Annotated[Path, option("A folder that holds train/ and test/.", "DIR")],
    graph: GraphOption = None,
    encoder: EncoderOption = None,
    repeats: Annotated[int, typer.Option(min=1, help="Seeds for each model.")] = 5,
    proposer: ProposerOption = None,
    epochs: EpochsOption = None,
    learning_rate: LearningRateOption = None,
    seed: SeedOption = 0,
    device: DeviceOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Rerun the paper's experiments on a dataset."""
    import msgspec

    from ncg_cli.progress import TerminalProgress
    from ncg_cli.terminal import show
    from ncg_training import make_recipe, paper

    recipe = make_recipe("paper", proposer=proposer, epochs=epochs, learning_rate=learning_rate, seed=seed)
    with TerminalProgress() as progress:
        results = paper.reproduce(data, graph, encoder or "resnet50", recipe, repeats, device, progress)
    if as_json:
        typer.echo(msgspec.json.encode(results))
    else:
        show(paper.markdown(results))
