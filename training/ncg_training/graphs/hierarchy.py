"""From the places of labels, as folders, outlines and tables of ranks give them, to a graph."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable

import msgspec

from ncg_sdk.errors import GraphError
from ncg_sdk.graph import MAX_LEVELS, Concept, Graph
from ncg_sdk.names import listing
from ncg_sdk.progress import Progress
from ncg_training.datasets.dataset import Place

ROOT = "anything"


def from_places(places: Iterable[Place], progress: Progress) -> Graph:
    """A label is known by its name, so one in two places has two parents. A prior is known by its place."""
    labelled = dict.fromkeys(_without_echoes(list(places)))
    nodes = dict.fromkeys(place[:depth] for place in labelled for depth in range(1, len(place) + 1))
    labels = Counter(place[-1] for place in labelled)
    if shared := [label for label, count in labels.items() if count > 1]:
        progress.note(f"Each of these is in several places, and is one label under all of them: {listing(shared)}.")

    ids = {place: place[-1] for place in labelled}
    priors = [place for place in nodes if place not in labelled]
    uses = Counter([*labels, *(place[-1] for place in priors)])
    taken = set(labels)
    for place in priors:
        ids[place] = _unused(place[-1] if uses[place[-1]] == 1 else "/".join(place), taken)
        taken.add(ids[place])

    parents: dict[tuple[str, str], list[str]] = defaultdict(list)
    for place in nodes:
        parents[ids[place], place[-1]] += [ids[place[:-1]]] if place[:-1] else []
    concepts = [Concept(id, name, parents=tuple(dict.fromkeys(above))) for (id, name), above in parents.items()]
    return rooted(concepts, labels)


def rooted(concepts: list[Concept], labels: Iterable[str], notice: str = "") -> Graph:
    """A graph with one top, which is true of every image."""
    if sum(not concept.parents for concept in concepts) > 1:
        root = Concept(_unused(ROOT, {concept.id for concept in concepts}), ROOT)
        concepts = [root, *(msgspec.structs.replace(c, parents=c.parents or (root.id,)) for c in concepts)]
    return Graph(concepts, labels, notice)


def _without_echoes(places: list[Place]) -> Iterable[Place]:
    """Avocado/Avocado is one concept, unless the outer one holds something else too."""
    children = defaultdict(set)
    for place in places:
        if len(place) >= MAX_LEVELS:
            raise GraphError(f"The graph is over {MAX_LEVELS} levels deep at {place[-1]}. Flatten it.")
        for depth in range(1, len(place)):
            children[place[:depth]].add(place[depth])
    for place in places:
        yield tuple(
            name for depth, name in enumerate(place, 1) if depth == len(place) or children[place[:depth]] != {name}
        )


def _unused(id: str, taken: Container[str]) -> str:
    while id in taken:
        id += "/"
    return id
