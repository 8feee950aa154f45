"""A graph as lines of text: its tree, and the concepts that match a search."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

from ncg_sdk.errors import ConceptError
from ncg_sdk.graph import Graph
from ncg_sdk.names import normalise

LEGIBLE_LINES = 150


def summary(graph: Graph) -> str:
    counts = {"label": graph.labels, "prior": graph.priors, "edge": graph.edges, "level": graph.levels}
    return ", ".join(_counted(len(items), noun) for noun, items in counts.items())


def tree(graph: Graph, under: str | None = None, depth: int | None = None) -> Iterator[str]:
    """The concepts down to `depth` levels below `under`, or below the top.

    A concept with several parents appears under each, and is opened only once.
    """
    children = defaultdict(list)
    for parent, child in sorted(graph.edges.tolist(), key=lambda edge: graph.concepts[edge[1]].name.casefold()):
        children[parent].append(child)
    tops = range(graph.levels[0].stop) if under is None else [graph.find(under)]
    pending = [(top, 0) for top in reversed(tops)]
    opened = set()
    while pending:
        node, level = pending.pop()
        line = "  " * level + _describe(graph, node)
        if not children[node]:
            yield line
        elif node in opened:
            yield f"{line}, shown above"
        elif level == depth:
            yield f"{line} ..."
        else:
            yield line
            opened.add(node)
            pending += [(child, level + 1) for child in reversed(children[node])]


def legible_depth(graph: Graph, under: str | None = None) -> int | None:
    """The greatest depth at which the tree is still short, or None if all of it is."""
    for depth in range(2, len(graph.levels)):
        if any(islice(tree(graph, under, depth), LEGIBLE_LINES, None)):
            return depth - 1
    return None


def containing(graph: Graph, text: str) -> list[int]:
    """The concepts whose name, synonym or id contains `text`: whole names, then whole words, then their starts."""
    wanted, ranked = normalise(text), []
    for node, concept in enumerate(graph.concepts):
        names = map(normalise, (concept.name, *concept.synonyms, concept.id))
        if ranks := [
            (name != wanted, f" {wanted} " not in f" {name} ", f" {wanted}" not in f" {name}", position > 0, len(name))
            for position, name in enumerate(names)
            if wanted in name
        ]:
            ranked.append((min(ranks), node))
    return [node for _, node in sorted(ranked)]


def search(graph: Graph, text: str) -> list[str]:
    """A line for each concept `containing` the text."""
    if not (found := containing(graph, text)):
        similar = graph.names.suggest(text[:100])
        advice = f"Did you mean {', '.join(similar)}?" if similar else "Try a shorter or more general word."
        raise ConceptError(f"No name or synonym contains {text[:100]!r}. {advice}")
    return [_describe_in_full(graph, node) for node in found]


def _describe(graph: Graph, node: int) -> str:
    concept = graph.concepts[node]
    line = concept.name if concept.id == concept.name else f"{concept.name} [{concept.id}]"
    below = graph.labels_under(node)
    is_label = node in graph.label_nodes[below]
    if is_label and len(below) == 1:
        return line
    return f"{line}: {_counted(len(below), 'label')}{', itself included' if is_label else ''}"


def _describe_in_full(graph: Graph, node: int) -> str:
    parts = [_describe(graph, node)]
    if parents := graph.parents[node]:
        parts.append(f"under {' and '.join(graph.concepts[parent].name for parent in parents)}")
    if synonyms := graph.concepts[node].synonyms:
        parts.append(f"also {', '.join(synonyms)}")
    return "; ".join(parts)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
