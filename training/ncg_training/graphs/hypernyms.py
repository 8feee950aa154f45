"""The graph of WordNet's concepts above a set of labels."""

from collections import Counter
from collections.abc import Iterable

from nltk.corpus.reader.wordnet import Synset

from ncg_sdk.graph import Concept
from ncg_training.graphs.wordnet import parents, wnid


def concepts_above(senses: dict[str, Synset], names: dict[str, str], hops: int) -> list[Concept]:
    """The labels, given as the sense of each id, and their ancestors within `hops` of any of them.

    A label is called what `names` says, or else what WordNet calls it. Labels with one sense
    (couch and sofa) become siblings under it.
    """
    claims = Counter(senses.values())
    ids = {sense: wnid(sense) for sense in _within(hops, claims)}
    ids |= {sense: id for id, sense in senses.items() if claims[sense] == 1}
    concepts = []
    for sense, id in ids.items():
        lemmas = [lemma.replace("_", " ") for lemma in sense.lemma_names()]
        name = names.get(id, lemmas[0])
        synonyms = tuple(word for word in [*lemmas, wnid(sense)] if word not in (id, name))
        concepts.append(Concept(id, name, synonyms, tuple(ids[parent] for parent in _nearest(sense, ids))))
    twins = {id: sense for id, sense in senses.items() if ids[sense] != id}
    return concepts + [Concept(id, names.get(id, id), parents=(ids[sense],)) for id, sense in twins.items()]


def _within(hops: int, senses: Iterable[Synset]) -> list[Synset]:
    found = set(senses)
    frontier = set(found)
    while hops > 0 and (frontier := {parent for sense in frontier for parent in parents(sense)} - found):
        found |= frontier
        hops -= 1
    return sorted(found, key=wnid)


def _nearest(sense: Synset, kept: dict[Synset, str]) -> list[Synset]:
    """A sense's parents among the kept. Where one was dropped, the edge reaches on to what lies above it."""
    direct = [parent for parent in parents(sense) if parent in kept]
    bridged = [above for parent in parents(sense) if parent not in kept for above in _nearest(parent, kept)]
    implied = {above for near in direct + bridged for path in near.hypernym_paths() for above in path[:-1]}
    return list(dict.fromkeys(direct + [above for above in bridged if above not in implied]))
