"""`ncg graph`: build, show and search concept graphs."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ncg_cli import terminal
from ncg_cli.options import DEFAULT_BUNDLE, BundleOption

if TYPE_CHECKING:
    from ncg_sdk.graph import Graph

app = typer.Typer(help="Build, show and search concept graphs.", no_args_is_help=True, rich_markup_mode=None)

_SOURCES = "imagenet, bird, a JSON file, a CSV, an outline, a list of names or a folder"
GraphOption = Annotated[str | None, typer.Option("--graph", metavar="NAME|FILE", help=f"Any of: {_SOURCES}.")]


@app.command()
def build(
    source: Annotated[list[str], typer.Argument(help=f"One of {_SOURCES}; or several names, synsets or wnids.")],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Where to save it, instead of printing it."),
    ] = None,
    column: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A column of a CSV. Repeat it, general first.")
    ] = None,
    sense: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=SYNSET", help="A label's WordNet sense, or none. Repeatable."),
    ] = None,
    hops: Annotated[int, typer.Option(min=0, help="Keep WordNet ancestors this close to some label.")] = 5,
    force: Annotated[bool, typer.Option("--force", help="Replace the output file if it exists.")] = False,
) -> None:
    """Make a graph and write it as JSON."""
    from ncg_cli.progress import TerminalProgress
    from ncg_sdk.graph_views import summary
    from ncg_training.graphs import Options, build_graph, parse_senses

    options = Options(hops, parse_senses(sense or ()), column or ())
    with TerminalProgress() as progress:
        graph = build_graph(source if len(source) > 1 else source[0], options, progress)
    if output is None:
        typer.echo(graph.to_json(), nl=False)
    else:
        graph.save(output, replace=force)
        progress.note(f"Wrote {output}: {summary(graph)}.")


@app.command()
def show(
    source: Annotated[str | None, typer.Argument(help="The same as --graph.", show_default=False)] = None,
    graph_source: GraphOption = None,
    bundle: BundleOption = DEFAULT_BUNDLE,
    under: Annotated[str | None, typer.Option(metavar="CONCEPT", help="Show only what is below this.")] = None,
    depth: Annotated[int | None, typer.Option(min=0, help="Levels to open. By default, as many as stay short.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Open every level.")] = False,
) -> None:
    """Print a graph as a tree."""
    from ncg_sdk.graph_views import legible_depth, summary, tree

    graph = _open(source or graph_source, bundle)
    if depth is None and not everything:
        depth = legible_depth(graph, under)
    lines = list(tree(graph, under, depth))
    terminal.show([*lines, "", f"The graph has {summary(graph)}."])
    if any(line.endswith("...") for line in lines):
        terminal.show(["Open what ends in ... with --under CONCEPT, --depth N or --all."])


@app.command()
def find(
    text: Annotated[str, typer.Argument(help="Part of a name, a synonym or an id.")],
    graph_source: GraphOption = None,
    bundle: BundleOption = DEFAULT_BUNDLE,
) -> None:
    """Search the names and synonyms of a graph's concepts."""
    from ncg_sdk.graph_views import search

    terminal.show(search(_open(graph_source, bundle), text))


def _open(source: str | None, bundle: Path) -> Graph:
    from ncg_cli.progress import TerminalProgress
    from ncg_training.graphs import graph_or_bundle

    with TerminalProgress() as progress:
        return graph_or_bundle(source, bundle, progress)
