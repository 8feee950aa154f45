"""Finding concepts by what people type."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from ncg_sdk.errors import ConceptError

if TYPE_CHECKING:
    from ncg_sdk.graph import Concept

_SEPARATORS = re.compile(r"[\s_-]+")


def normalise(name: str) -> str:
    """One spelling for every case, Unicode form and choice of spaces, hyphens and underscores."""
    return _SEPARATORS.sub(" ", unicodedata.normalize("NFKC", name).casefold()).strip()


def listing(items: Sequence[str], most: int = 8) -> str:
    """Items for a one-line message."""
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more


class NameIndex:
    """A concept's own id or name outranks another's synonym: "dog" is the animal, not the hot dog."""

    def __init__(self, concepts: Iterable["Concept"]) -> None:
        self._concepts = {concept.id: concept for concept in concepts}
        own = self._group((name, c) for c in self._concepts.values() for name in (c.id, c.name))
        synonyms = self._group((name, c) for c in self._concepts.values() for name in c.synonyms)
        self._matches = synonyms | own

    def matches(self, name: str) -> list["Concept"]:
        """Every concept that `name` could mean."""
        return list(self._matches.get(normalise(name), {}).values())

    def resolve(self, name: str) -> "Concept":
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

    def describe(self, concept: "Concept") -> str:
        """Enough to tell a concept from its namesakes."""
        under = " and ".join(self._concepts[parent].name for parent in concept.parents)
        return f"{concept.id} ({concept.name}{f', under {under}' if under else ''})"

    @staticmethod
    def _group(names: Iterable[tuple[str, "Concept"]]) -> dict[str, dict[str, "Concept"]]:
        groups: dict[str, dict[str, Concept]] = {}
        for name, concept in names:
            groups.setdefault(normalise(name), {})[concept.id] = concept
        return groups
