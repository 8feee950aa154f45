"""WordNet 3.0 through NLTK, from wherever it is installed."""

import io
import os
import re
import warnings
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import nltk
from nltk.corpus.reader.wordnet import Synset, WordNetCorpusReader, WordNetError

from ncg_sdk.errors import GraphError
from ncg_sdk.names import leading_wnid

_SYSTEM_FOLDER = "/usr/share/wordnet"
_SYNSET_NAME = re.compile(r"\S+\.n\.(?!0+$)[0-9]{1,2}", re.IGNORECASE)
_LEXICOGRAPHER_FILES = 45


class WordNet(WordNetCorpusReader):  # type: ignore[misc]
    """NLTK's reader, made to need only the files that every distribution of WordNet has."""

    def open(self, file: str) -> Any:
        if file == "lexnames":  # Debian leaves this table out, and we never ask for what it names.
            return io.StringIO("".join(f"{i} unnamed 0\n" for i in range(_LEXICOGRAPHER_FILES)))
        # NLTK would keep a file open for good, and seeks slowly in a zipped one.
        with super().open(file) as stream:
            return io.StringIO(stream.read(), newline="")

    def map_wn(self, version: str = "wordnet") -> None:
        """The mapping serves other languages only, and needs a second copy of WordNet."""

    def exact(self, reference: str) -> Synset | None:
        """The synset that a wnid or a name like `crane.n.05` stands for; None for any other text."""
        id = leading_wnid(reference)
        if not id and not _SYNSET_NAME.fullmatch(reference):
            return None
        with suppress(WordNetError), warnings.catch_warnings(action="ignore"):
            if synset := self.synset_from_pos_and_offset("n", int(id[1:])) if id else self.synset(reference):
                return synset
        raise GraphError(f"WordNet 3.0 has no noun {reference}. Check it, or give a plain name.")

    @property
    def licence(self) -> str:
        """The notice that must go with every copy of WordNet's content, from the head of its files."""
        head = re.findall(r"^  [0-9]+ (.*)", self.open("index.adv").read(), re.MULTILINE)
        return " ".join(" ".join(head).split())


def wnid(synset: Synset) -> str:
    return f"n{synset.offset():08d}"


def parents(synset: Synset) -> list[Synset]:
    return sorted(synset.hypernyms() + synset.instance_hypernyms(), key=wnid)


def installed() -> WordNet | None:
    """The WordNet in `$WNSEARCHDIR`, or else NLTK's download, or else the system's. Nothing is fetched."""
    return _load(os.environ.get("WNSEARCHDIR"))


@cache
def _load(folder: str | None) -> WordNet | None:
    root = _as_corpus(folder) if folder else _downloaded() or _as_corpus(_SYSTEM_FOLDER)
    if root is None:
        return None
    with warnings.catch_warnings(action="ignore"):  # That other languages are not available.
        wordnet = WordNet(root, None)
    if (version := wordnet.get_version()) != "3.0":
        raise GraphError(f"{root} holds WordNet {version}, whose ids differ. Set WNSEARCHDIR to WordNet 3.0.")
    return wordnet


def _downloaded() -> Any:
    for name in ("corpora/wordnet/", "corpora/wordnet.zip/wordnet/"):
        with suppress(LookupError):
            return nltk.data.find(name)
    return None


def _as_corpus(folder: str) -> str | None:
    if not Path(folder, "data.noun").is_file():
        return None
    nltk.data.path.append(folder)  # NLTK reads only from the folders on its path.
    return folder
