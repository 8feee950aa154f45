"""A text file with each concept indented under its parent. With no indents, it is a list of names."""

import re
from pathlib import Path

from ncg_sdk.errors import GraphError
from ncg_sdk.graph import MAX_LEVELS, Graph
from ncg_sdk.names import Spellings
from ncg_sdk.progress import Progress
from ncg_sdk.text_files import read_text
from ncg_training.datasets.dataset import Place
from ncg_training.graphs.hierarchy import from_places
from ncg_training.graphs.name_list import from_names
from ncg_training.graphs.options import Options

# Word processors indent with no-break spaces, and `tree` with lines.
_AS_SPACES = str.maketrans(dict.fromkeys("\xa0│├└─", " "))
_BULLET = re.compile(r"^(?:[-*+•◦▪]|[0-9]{1,3}[.)])\s+")


def from_outline(file: Path, options: Options, progress: Progress) -> Graph:
    places = _places(read_text(file, GraphError), file)
    if not places:
        raise GraphError(f"{file} is empty. Write one concept on each line.")
    if all(len(place) == 1 for place in places):
        return from_names([name for (name,) in places], options, progress)
    branches = {place[:-1] for place in places}
    return from_places([place for place in places if place not in branches], progress)


def _places(text: str, file: Path) -> list[Place]:
    """The place of every line."""
    lines: dict[Place, int] = {}
    spellings = Spellings()
    place: Place = ()
    indents: list[str] = []  # One for each name in `place`.
    for number, line in enumerate(text.translate(_AS_SPACES).split("\n"), 1):
        name = _BULLET.sub("", line.strip()).removesuffix(":").strip()
        if not name or name.startswith("#"):
            continue
        indent = line[: len(line) - len(line.lstrip())]
        if indent in indents:
            del indents[indents.index(indent) :]
        elif indents and (not indent.startswith(indents[-1]) or indent == f"{indents[-1]} "):
            raise GraphError(
                f"Line {number} of {file} ({name[:40]}) is not in line with any level above it. "
                "Indent each level by a tab or by two or more spaces, the same way throughout."
            )
        if len(indents) >= MAX_LEVELS:
            raise GraphError(f"Line {number} of {file} is over {MAX_LEVELS} levels deep. Flatten the outline.")
        place = (*place[: len(indents)], spellings.first(name))
        indents.append(indent)
        if lines.setdefault(place, number) != number:
            raise GraphError(f"Lines {lines[place]} and {number} of {file} both list {name[:40]}. Keep one.")
    return list(lines)
