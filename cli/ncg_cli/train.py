"""`ncg train`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from ncg_cli.options import DEFAULT_BUNDLE, BundleOption, DeviceOption

if TYPE_CHECKING:
    from ncg_sdk import Graph


def _option(help: str, metavar: str | None = None) -> Any:
    return typer.Option(help=help, metavar=metavar, show_default=False, case_sensitive=False)


def train(
    bundle: BundleOption = DEFAULT_BUNDLE,
    data: Annotated[Path | None, _option("A folder with a subfolder for each label, or a CSV.", "DIR")] = None,
    graph: Annotated[str | None, _option("Default: the folders of --data, or else imagenet.", "NAME|FILE")] = None,
    encoder: Annotated[
        str | None,
        _option("resnet50, clip-b32, siglip-b16, clip-l14, clip-h14, or any timm or open_clip model.", "NAME"),
    ] = None,
    recipe: Annotated[Literal["default", "paper"], _option("Ours (the default), or the paper's.")] = "default",
    weights: Annotated[
        Literal["psm", "drl", "one", "zero", "random", "learn"], _option("The edge weights. Default: psm.")
    ] = "psm",
    seed: Annotated[int, _option("Default: 0.", "N")] = 0,
    device: DeviceOption = "auto",
    intervention_rate: Annotated[float | None, _option("0 turns intervention training off. Default: 0.15.")] = None,
    scaled_weight: Annotated[bool, _option("Learn each concept's scale (the default).")] = True,
    epochs: Annotated[int | None, _option("Default: the recipe's.")] = None,
    learning_rate: Annotated[float | None, _option("Default: the recipe's.")] = None,
    proposer: Annotated[
        Literal["linear", "mlp"] | None,
        _option("Paper only: its Bird settings (linear, the default) or ImageNet's."),
    ] = None,
    heads: Annotated[int | None, _option("Paper only: numbers to a concept.")] = None,
    update: Annotated[Literal["identity", "mlp"] | None, _option("Paper only: the update function.")] = None,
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


def _example(graph: "Graph") -> str:
    """A concept that is worth stating: the one that comes nearest to halving the labels."""
    node = min(range(len(graph.concepts)), key=lambda i: abs(2 * len(graph.labels_under(i)) - len(graph.labels)))
    concept = graph.concepts[node]
    return concept.name if graph.names.matches(concept.name) == [concept] else concept.id
