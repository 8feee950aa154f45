"""The choices that `ncg graph build` offers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

NO_SENSE = "none"


@dataclass(frozen=True)
class Options:
    """`hops` and `senses` steer WordNet. `columns` names a table's columns, from general to specific."""

    hops: int = 5
    senses: Mapping[str, str] = field(default_factory=dict)
    columns: Sequence[str] = ()
