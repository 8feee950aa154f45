"""What reading a dataset gives."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from ncg_sdk.names import normalise

Place = tuple[str, ...]
"""The names on the way to a label, general first: `("Fruit", "Apple", "Pink-Lady")`."""

_SPLIT = re.compile(
    r"(?:(?P<train>train(?:ing)?)|(?P<val>val(?:id(?:ation)?)?|dev)|(?P<test>test(?:ing)?))"
    r"(?: ?(?:set|data|images|split|[0-9]{4}))?"
)


def split_named(name: str) -> str | None:
    """Which of train, val and test is meant by a name such as "Validation", "test_set" or "train2017"."""
    return match.lastgroup if (match := _SPLIT.fullmatch(normalise(name))) else None


@dataclass(frozen=True)
class Split:
    """A label for each image. Images that share a group belong on one side of any validation split."""

    paths: list[Path]
    labels: list[str]
    groups: list[str] | None = None


@dataclass(frozen=True)
class Dataset:
    """`places` is the taxonomy that the folders imply. `train` is empty where there are only held-out splits.

    `namesakes` are places of different folders that share a name, and so a label. That is fine beside
    a given graph, but their places cannot be trusted as a taxonomy.
    """

    train: Split
    val: Split | None = None
    test: Split | None = None
    places: list[Place] = field(default_factory=list)
    namesakes: list[Place] = field(default_factory=list)

    @property
    def labels(self) -> list[str]:
        """Each label that has an image in any split, once."""
        splits = (split for split in (self.train, self.val, self.test) if split)
        return list(dict.fromkeys(label for split in splits for label in split.labels))
