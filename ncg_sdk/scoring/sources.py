"""From folders, patterns, shards and manifests to inputs, always in the same order and never all in memory."""

import glob
import hashlib
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from ncg_sdk.errors import DataError
from ncg_sdk.folders import is_bundle, is_junk, may_be_image, walk
from ncg_sdk.names import listing
from ncg_sdk.scoring.errors import OutputError
from ncg_sdk.scoring.inputs import Input, file_stamp
from ncg_sdk.scoring.manifests import MANIFEST_SUFFIXES, read_manifest
from ncg_sdk.scoring.shards import SHARD_SUFFIXES, Shard

_TYPICAL_IMAGE_BYTES = 100_000
_EXAMPLES = 5
_ADVICE = "Give a folder, a pattern, tar shards, or a CSV or Parquet manifest."


class Survey(NamedTuple):
    """Shards are not opened for it, so where there are some the number of `images` is a guess."""

    images: int
    exact: bool
    digest: str
    notes: list[str]


class Sources:
    """It can be sent to another process, which lists the same inputs whatever its working directory."""

    def __init__(self, sources: Sequence[str]) -> None:
        self._sources, self._base = sources, Path.cwd()

    def survey(self, output: Path | None = None) -> Survey:
        """List everything once, so that a bad source, or one that is the `output`, is refused before any work."""
        lister, digest, images, exact = _Lister(self._base, output), hashlib.sha256(), 0, True
        empty = []
        for source in self._sources:
            before = images
            for found in lister.find(source):
                if isinstance(found, Shard):
                    images += 1 + Path(found.path).stat().st_size // _TYPICAL_IMAGE_BYTES
                    exact, detail = False, file_stamp(found.path)
                else:
                    images += 1
                    detail = found.do
                digest.update(f"{found.name}\0{detail}\0".encode(errors="surrogatepass"))
            if images == before:
                empty.append(source)
        notes = [f"There are no images in {listing(empty)}.", *lister.notes()] if empty else lister.notes()
        if not images:
            raise DataError(" ".join([*notes, _ADVICE]))
        return Survey(images, exact, digest.hexdigest(), notes)

    def __iter__(self) -> Iterator[Input]:
        for source in self._sources:
            for found in _Lister(self._base).find(source):
                if isinstance(found, Shard):
                    yield from found.inputs()
                else:
                    yield found


class _Lister:
    def __init__(self, base: Path, output: Path | None = None) -> None:
        self._base, self._output = base, output
        self._notes: list[str] = []
        self._left_out: Counter[str] = Counter()
        self._examples: defaultdict[str, list[str]] = defaultdict(list)

    def find(self, source: str) -> Iterator[Input | Shard]:
        path = self._base / source
        if not source or not (glob.has_magic(source) or file_stamp(path)):
            raise DataError(f"There is no {source!r}. {_ADVICE}")
        if not file_stamp(path):
            return self._matching(source)
        if path.is_dir():
            return self._under(source)
        return self._file(source, str(path), _names_manifests(source))

    def notes(self) -> list[str]:
        return list(dict.fromkeys(self._notes)) + [
            f"Left out {reason} ({count:,}): {listing(self._examples[reason])}{', ...' if count > _EXAMPLES else '.'}"
            for reason, count in self._left_out.items()
        ]

    def _matching(self, pattern: str) -> Iterator[Input | Shard]:
        """`**` is left to the walker, because glob would follow a link that loops."""
        parts = Path(pattern).parts
        deep = parts.index("**") if "**" in parts else len(parts)
        ending = [part for part in parts[deep:] if part != "**"]
        if parts[deep + 1 :].count("**"):
            raise DataError(f"The pattern {pattern} has ** more than once. Keep the first, or give several patterns.")
        for name in sorted(glob.iglob(str(Path(*parts[:deep])), root_dir=self._base)):  # noqa: PTH207
            path = self._base / name
            if is_junk(path.name):
                continue
            if is_bundle(path):
                self._leave_out("bundles", name)
            elif path.is_dir():
                yield from self._under(name, ending)
            elif deep == len(parts):
                yield from self._file(name, str(path), _names_manifests(pattern))

    def _under(self, root: str, ending: Sequence[str] = ()) -> Iterator[Input | Shard]:
        """The files in a folder, or only those whose paths have, one after another, parts that match `ending`."""
        manifests_too = bool(ending) and _names_manifests(ending[-1])
        for folder in walk(self._base / root, self._leave_out):
            if folder.repeats is not None:
                self._leave_out("links that loop or repeat a folder", folder.path)
            for name in folder.special_files:
                self._leave_out("files that are not images", folder.path / name)
            shown = Path(root, *folder.place)
            named, located = f"{shown}{os.sep}" if shown.parts else "", f"{folder.path}{os.sep}"
            for name in folder.files:
                if not ending or _has_parts_like((*folder.place, name), ending):
                    yield from self._file(named + name, located + name, manifests_too)

    def _file(self, name: str, path: str, manifests_too: bool) -> Iterator[Input | Shard]:
        if may_be_image(name):
            yield Input(name, path)
        elif manifests_too and _names_manifests(name):
            if self._output and os.path.realpath(path) == os.path.realpath(self._output):
                raise OutputError(f"{self._output} is one of the inputs. Name another file for the results.")
            yield from read_manifest(Path(path), self._notes.append)
        elif name.lower().endswith(SHARD_SUFFIXES) and Path(path).is_file():
            yield Shard(name, path)
        else:
            self._leave_out("files that are not images", name)

    def _leave_out(self, reason: str, path: str | Path) -> None:
        self._left_out[reason] += 1
        if self._left_out[reason] <= _EXAMPLES:
            self._examples[reason].append(str(path).removeprefix(f"{self._base}{os.sep}"))


def _names_manifests(source: str) -> bool:
    """A table is a manifest only where it is asked for by its extension, and not because it lies among the images."""
    return source.lower().endswith(MANIFEST_SUFFIXES)


def _has_parts_like(parts: Sequence[str], patterns: Sequence[str]) -> bool:
    return any(
        all(map(fnmatch, parts[start:], patterns, strict=False)) for start in range(len(parts) - len(patterns) + 1)
    )
