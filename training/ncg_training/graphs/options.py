"""The choices that `ncg graph build` offers."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from ncg_sdk.errors import GraphError

NO_SENSE = "none"


@dataclass(frozen=True)
class Options:
    """`hops` and `senses` steer WordNet. `columns` names a table's columns, from general to specific."""

    hops: int = 5
    senses: Mapping[str, str] = field(default_factory=dict)
    columns: Sequence[str] = ()


def parse_senses(choices: Iterable[str]) -> dict[str, str]:
    """The sense of each label, from choices typed as `crane=crane.n.05`."""
    senses = {}
    for choice in choices:
        name, _, sense = (part.strip() for part in choice.rpartition("="))
        if not name or not sense:
            raise GraphError(f"Cannot read the sense {choice!r}. Write NAME=SYNSET, as in crane=crane.n.05.")
        senses[name] = sense
    return senses
