"""Choosing which of a word's senses a label means: "crane" among birds is not the machine."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from math import prod

from nltk.corpus.reader.wordnet import Synset

from ncg_sdk.names import normalise
from ncg_training.graphs.wordnet import WordNet, parents, wnid

_PHYSICAL_ENTITY = "n00001930"
# A label seldom means a kind of person (a fox, a rat), and means the fruit sooner than its tree.
_LEANINGS = {"n00007846": 0.2, "n07705711": 4.0}
# Both were set by how often ImageNet's ambiguous names get their true sense.
_HALF_COMPANY = 3
_CONTEXT_POWER = 5
_NUMBERING = re.compile(r"^[0-9]+[. ]+")


def candidates(wordnet: WordNet, name: str) -> list[Synset]:
    """The senses that could be photographed, commonest first. Particular people and places are left out."""
    words = _NUMBERING.sub("", normalise(name)).split()
    spellings = dict.fromkeys([name.replace(" ", "_"), *(joint.join(words) for joint in ("_", "-", ""))])
    senses = dict.fromkeys(sense for spelling in spellings for sense in wordnet.synsets(spelling, "n"))
    return [sense for sense in senses if _PHYSICAL_ENTITY in _lineage(sense) and not sense.instance_hypernyms()]


def choose(options: dict[str, list[Synset]]) -> dict[str, Synset]:
    """For each name, the sense that is both common and close to what the other names may mean."""
    beliefs = {name: _prior(senses) for name, senses in options.items() if senses}
    votes = {name: _votes(belief.items()) for name, belief in beliefs.items()}
    total = _votes(pair for belief in beliefs.values() for pair in belief.items())

    def fitness(name: str, sense: Synset) -> float:
        # Company counts on a saturating scale, or the broadest ancestors would decide alone.
        company = [total[ancestor] - votes[name][ancestor] for ancestor in _lineage(sense)]
        closeness = sum(others / (others + _HALF_COMPANY) for others in company) / len(company)
        return beliefs[name][sense] * (closeness + 0.01) ** _CONTEXT_POWER

    return {name: max(belief, key=lambda sense: fitness(name, sense)) for name, belief in beliefs.items()}


def _prior(senses: list[Synset]) -> dict[Synset, float]:
    leanings = [prod(_LEANINGS.get(id, 1.0) for id in _lineage(sense)) for sense in senses]
    weights = [leaning / rank for rank, leaning in enumerate(leanings, 1)]
    return {sense: weight / sum(weights) for sense, weight in zip(senses, weights, strict=True)}


def _votes(beliefs: Iterable[tuple[Synset, float]]) -> dict[str, float]:
    """The belief that lies at or below each concept."""
    votes: dict[str, float] = defaultdict(float)
    for sense, belief in beliefs:
        for ancestor in _lineage(sense):
            votes[ancestor] += belief
    return votes


@cache
def _lineage(sense: Synset) -> tuple[str, ...]:
    return tuple(sorted({wnid(sense), *(id for parent in parents(sense) for id in _lineage(parent))}))
