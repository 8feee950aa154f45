"""`ncg train`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from ncg_cli.options import DEFAULT_BUNDLE, BundleOption, DeviceOption
from ncg_cli.training_options import (
    EncoderOption,
    EpochsOption,
    GraphOption,
    LearningRateOption,
    ProposerOption,
    SeedOption,
    option,
)

if TYPE_CHECKING:
    from ncg_sdk import Graph


def train(
    bundle: BundleOption = DEFAULT_BUNDLE,
    data: Annotated[Path | None, option("A folder with a subfolder for each label, or a CSV.", "DIR")] = None,
    graph: GraphOption = None,
    encoder: EncoderOption = None,
    recipe: Annotated[Literal["default", "paper"], option("Ours (the default), or the paper's.")] = "default",
    weights: Annotated[
        Literal["psm", "drl", "one", "zero", "random", "learn"], option("The edge weights. Default: psm.")
    ] = "psm",
    seed: SeedOption = 0,
    device: DeviceOption = "auto",
    intervention_rate: Annotated[float | None, option("0 turns intervention training off. Default: 0.15.")] = None,
    scaled_weight: Annotated[bool, option("Learn each concept's scale (the default).")] = True,
    epochs: EpochsOption = None,
    learning_rate: LearningRateOption = None,
    proposer: ProposerOption = None,
    heads: Annotated[int | None, option("Paper only: numbers to a concept.")] = None,
    update: Annotated[Literal["identity", "mlp"] | None, option("Paper only: the update function.")] = None,
) -> None:
    """Make a bundle: from labelled images, from label names, or with no arguments for ImageNet."""
    import shlex

    import ncg_training
    from ncg_cli.manifest_text import describe
    from ncg_cli.progress import TerminalProgress
    from ncg_cli.terminal import show
    from ncg_sdk import Graph

    chosen = ncg_training.make_recipe(
        recipe,
        weights=weights,
        seed=seed,
        intervention_rate=intervention_rate,
        scaled_weight=scaled_weight,
        epochs=epochs,
        learning_rate=learning_rate,
        proposer=proposer,
        heads=heads,
        update=update,
    )
    with TerminalProgress() as progress:
        manifest = ncg_training.train(bundle, data, graph, encoder, chosen, device, progress)
    concepts = Graph.load(bundle)
    command = ["ncg", "predict", "IMAGE", "--bundle", str(bundle), "--do", f"{_example(concepts)}=1"]
    show(["", f"Wrote {bundle}", *describe(manifest, concepts), "", f"Try: {shlex.join(command)}"])


def _example(graph: Graph) -> str:
    """A concept that is worth stating: the one that comes nearest to halving the labels."""
    node = min(range(len(graph.concepts)), key=lambda i: abs(2 * len(graph.labels_under(i)) - len(graph.labels)))
    return graph.spelling(node)
