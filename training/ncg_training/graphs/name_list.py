"""Labels given with no taxonomy (names, synsets or wnids), which WordNet then links."""

from collections import Counter
from textwrap import shorten
from typing import TYPE_CHECKING

from ncg_sdk.errors import GraphError
from ncg_sdk.graph import Concept, Graph
from ncg_sdk.names import leading_wnid, listing, normalise
from ncg_sdk.progress import Progress
from ncg_training.graphs.hierarchy import rooted
from ncg_training.graphs.options import NO_SENSE, Options

if TYPE_CHECKING:
    from nltk.corpus.reader.wordnet import Synset

    from ncg_training.graphs.wordnet import WordNet

_GET_WORDNET = "Get it with `python -m nltk.downloader wordnet` or `apt install wordnet-base`."


def from_names(names: list[str], options: Options, progress: Progress, names_are_ids: bool = False) -> Graph:
    """A label's id is its wnid where it has one to itself, unless `names_are_ids`, as for folders."""
    # NLTK takes a second to import, and no other source needs it.
    from ncg_training.graphs.hypernyms import concepts_above
    from ncg_training.graphs.wordnet import installed, wnid

    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise GraphError(f"The labels repeat {listing(repeated)}. List each once.")
    if (wordnet := installed()) is None:
        if options.senses or (not names_are_ids and any(map(leading_wnid, names))):
            raise GraphError(f"WordNet is not installed, so its ids and senses mean nothing. {_GET_WORDNET}")
        progress.note(f"WordNet is not installed, so every label hangs under the root. {_GET_WORDNET}")
        return rooted([Concept(name) for name in names], names)

    exact = {name: sense for name in names if (sense := wordnet.exact(name))}
    senses = _senses(wordnet, names, exact, options, progress)
    claims = Counter(senses.values())
    ids = {name: name for name in names}
    if not names_are_ids:
        ids |= {name: wnid(sense) for name, sense in senses.items() if claims[sense] == 1}
    own_names = {ids[name]: name for name in senses if name not in exact}
    linked = concepts_above({ids[name]: sense for name, sense in senses.items()}, own_names, options.hops)
    loose = [Concept(name) for name in names if name not in senses]
    return rooted(linked + loose, ids.values(), wordnet.licence if linked else "")


def _senses(
    wordnet: WordNet, names: list[str], exact: dict[str, Synset], options: Options, progress: Progress
) -> dict[str, Synset]:
    """The sense of each name that has one. Every guess is reported."""
    from ncg_training.graphs.senses import candidates, choose

    given = {name: [sense] for name, sense in exact.items()} | _chosen(wordnet, names, options)
    guessed = {name: candidates(wordnet, name) for name in names if name not in given}
    senses = choose(given | guessed)
    for name, possible in guessed.items():
        if possible:
            others = [_brief(sense) for sense in possible if sense != senses[name]]
            rest = f" Other senses: {listing(others, most=4)}." if others else ""
            meaning = shorten(senses[name].definition(), 70, placeholder="...")
            progress.note(f"{name}: took {senses[name].name()} ({meaning}).{rest}")
    if unknown := [name for name, possible in guessed.items() if not possible]:
        progress.note(f"WordNet has no object called {listing(unknown, most=20)}: each hangs under the root.")
    if guessed:
        progress.note(
            "To change a sense, run `ncg graph build SOURCE --sense NAME=SYNSET --output graph.json` "
            f"(NAME={NO_SENSE} unlinks one), then train with `--graph graph.json`."
        )
    return senses


def _chosen(wordnet: WordNet, names: list[str], options: Options) -> dict[str, list[Synset]]:
    """The senses that the user set."""
    by_spelling = {normalise(name): name for name in names}
    chosen = {}
    for typed, reference in options.senses.items():
        if (name := typed if typed in names else by_spelling.get(normalise(typed))) is None:
            raise GraphError(f"--sense names {typed!r}, which is not a label. The labels are {listing(names)}.")
        if (sense := wordnet.exact(reference)) is None and reference.lower() != NO_SENSE:
            raise GraphError(f"{reference!r} is not a sense. Give one like crane.n.05 or n02012849, or {NO_SENSE}.")
        chosen[name] = [sense] if sense else []
    return chosen


def _brief(sense: Synset) -> str:
    kind = sense.hypernyms()[0].lemma_names()[0] if sense.hypernyms() else "entity"
    return f"{sense.name()} ({kind.replace('_', ' ')})"
