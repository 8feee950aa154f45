"""Finding concepts by what people type."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from ncg_sdk.errors import ConceptError

if TYPE_CHECKING:
    from ncg_sdk.graph import Concept

# At either end, a hyphen is a sign: -1 is not 1, nor is the grade A- an A.
_SEPARATORS = re.compile(r"(?<=[^\s_-])[\s_-]+(?=[^\s_-])")
# Padding, soft hyphens, zero-width spaces, direction marks and byte-order marks, which copying brings along.
_INVISIBLE = re.compile("[\0\xad\u200b\u200e\u200f\u2060\ufeff]")
_NEEDLESS_ENDING = re.compile(r"(?<=.)\.\Z|(?<=[0-9])\.0\Z")
# What spreadsheets, databases and data frames write for an empty cell.
_NO_VALUE = ("#N/A", "N/A", "n/a", "NULL", "NaN", "\\N")
_WNID = re.compile(r"n[0-9]{8}(?![0-9A-Za-z])")


def normalise(name: str) -> str:
    """One spelling for every case, Unicode form and choice of spaces, hyphens and underscores."""
    folded = unicodedata.normalize("NFKC", _INVISIBLE.sub("", name)).casefold()
    return _SEPARATORS.sub(" ", folded).strip().strip(" _")


def cell_name(cell: str) -> str:
    """The name in a table's cell, on one line and as it looks. It is empty if the cell stands for no value."""
    name = " ".join(_INVISIBLE.sub("", cell).split())
    return "" if name in _NO_VALUE else name


def listing(items: Sequence[str], most: int = 8) -> str:
    """Items for a one-line message."""
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more


def leading_wnid(name: str) -> str | None:
    """The WordNet id in a name such as "n02085620" or "n02085620-Chihuahua"."""
    return match[0] if (match := _WNID.match(name)) else None


class Spellings:
    """Holds each name in a typed file to the way it was first spelt there. "Apple." is "apple", and 12.0 is 12."""

    def __init__(self) -> None:
        self._by_normal_form: dict[str, str] = {}
        self._by_spelling: dict[str, str] = {}

    def first(self, name: str) -> str:
        if name not in self._by_spelling:
            normal_form = _NEEDLESS_ENDING.sub("", normalise(name)) or name
            self._by_spelling[name] = self._by_normal_form.setdefault(normal_form, name)
        return self._by_spelling[name]

    def respelt(self) -> list[str]:
        """Each change that was made, for a message."""
        return [f"{name!r} as {first!r}" for name, first in self._by_spelling.items() if name != first]


class NameIndex:
    """A concept's own id or name outranks another's synonym: "dog" is the animal, not the hot dog."""

    def __init__(self, concepts: Iterable[Concept]) -> None:
        self._concepts = {concept.id: concept for concept in concepts}
        own = self._group((name, c) for c in self._concepts.values() for name in (c.id, c.name))
        synonyms = self._group((name, c) for c in self._concepts.values() for name in c.synonyms)
        self._matches = synonyms | own

    def matches(self, name: str) -> list[Concept]:
        """Every concept that `name` could mean."""
        return list(self._matches.get(normalise(name), {}).values())

    def resolve(self, name: str) -> Concept:
        """The one concept that `name` means."""
        matches = self.matches(name)
        if len(matches) == 1:
            return matches[0]
        if matches:
            candidates = listing([self.describe(concept) for concept in matches])
            raise ConceptError(f"{name!r} names {len(matches)} concepts. Give the id of one: {candidates}.")
        name = name[:100]
        similar = self.suggest(name)
        advice = f"Did you mean {listing(similar)}?" if similar else "`ncg graph show` lists the concepts."
        raise ConceptError(f"There is no concept {name!r}. {advice}")

    def suggest(self, name: str, most: int = 4) -> list[str]:
        """Known names that are spelt like `name`, or that contain it as a word."""
        wanted = normalise(name)
        close = difflib.get_close_matches(wanted, self._matches, most, cutoff=0.75)
        containing = [known for known in self._matches if f" {wanted} " in f" {known} "]
        return list(dict.fromkeys(close + containing))[:most]

    def describe(self, concept: Concept) -> str:
        """Enough to tell a concept from its namesakes."""
        under = " and ".join(self._concepts[parent].name for parent in concept.parents)
        return f"{concept.id} ({concept.name}{f', under {under}' if under else ''})"

    @staticmethod
    def _group(names: Iterable[tuple[str, Concept]]) -> dict[str, dict[str, Concept]]:
        groups: dict[str, dict[str, Concept]] = {}
        for name, concept in names:
            groups.setdefault(normalise(name), {})[concept.id] = concept
        return groups
