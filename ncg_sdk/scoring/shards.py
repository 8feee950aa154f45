"""The images in a tar file. Nothing is extracted, so a member's name is only ever text."""

import io
import lzma
import tarfile
import zlib
from collections.abc import Iterator
from typing import NamedTuple, Self

from ncg_sdk.errors import first_line
from ncg_sdk.folders import is_junk, may_be_image
from ncg_sdk.images import MAX_BYTES
from ncg_sdk.scoring.inputs import Input

SHARD_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")

_DAMAGE = (tarfile.TarError, OSError, EOFError, ValueError, OverflowError, RecursionError, zlib.error, lzma.LZMAError)
_EXTENDED_HEADERS = (tarfile.XHDTYPE, tarfile.XGLTYPE, tarfile.GNUTYPE_LONGNAME, tarfile.GNUTYPE_LONGLINK)
_MAX_HEADER_BYTES = 1 << 20


class Shard(NamedTuple):
    name: str
    path: str

    def inputs(self) -> Iterator[Input]:
        """Its images in their order. Damage ends them with a failed input that is named after the shard."""
        reached = ""
        try:
            with tarfile.open(self.path, tarinfo=_CheckedHeader, encoding="utf-8") as tar:
                while member := tar.next():
                    tar.members.clear()  # type: ignore[attr-defined]  # Or it would remember every one.
                    reached = f" at or after {member.name}"
                    if _is_wanted(member):
                        yield self._input(tar, member)
                _check_rest_is_empty(tar)
        except _DAMAGE as error:
            cause = getattr(error, "strerror", None) or f"it is damaged or cut short{reached} ({first_line(error)})"
            yield Input(self.name, error=f"Cannot read {self.name}: {cause}. Copy or download it again.")

    def _input(self, tar: tarfile.TarFile, member: tarfile.TarInfo) -> Input:
        name = f"{self.name}/{member.name.removeprefix('./')}"
        if not member.isfile():
            cause = f"it is a link to {member.linkname}. Pack it with tar --dereference --hard-dereference"
        elif not 0 <= member.size <= MAX_BYTES:
            cause = f"it is over {MAX_BYTES >> 20} MiB. Scale it down"
        elif isinstance(tar.fileobj, io.BufferedReader) and not member.issparse():
            return Input(name, self.path, span=(member.offset_data, member.size))  # A worker can read it from there.
        else:
            return Input(name, content=(tar.extractfile(member) or io.BytesIO()).read())
        return Input(name, error=f"Cannot read {name}: {cause}.")


class _CheckedHeader(tarfile.TarInfo):
    """Left alone, tarfile takes a missing or garbled header for the end of the archive."""

    @classmethod
    def fromtarfile(cls, tar: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(tar)
        except tarfile.HeaderError as error:
            if isinstance(error, tarfile.EOFHeaderError):  # type: ignore[attr-defined]
                raise
            raise tarfile.ReadError(error) from None

    def _proc_member(self, tar: tarfile.TarFile) -> Self:
        """tarfile's hook for subclasses, called before it reads an extended header into memory."""
        if self.type in _EXTENDED_HEADERS and not 0 <= self.size <= _MAX_HEADER_BYTES:
            raise tarfile.ReadError("oversized header")
        return super()._proc_member(tar)  # type: ignore[misc, no-any-return]


def _check_rest_is_empty(tar: tarfile.TarFile) -> None:
    """Any block of zeros passes for the end. Reading on also reaches a compressed file's checksum."""
    while tar.fileobj and (rest := tar.fileobj.read(1 << 20)):
        if rest.strip(b"\0"):
            raise tarfile.ReadError("more follows its end mark, as when shards are joined with cat")


def _is_wanted(member: tarfile.TarInfo) -> bool:
    holds_a_file = member.isfile() or member.islnk() or member.issym()
    return holds_a_file and may_be_image(member.name) and not any(map(is_junk, member.name.split("/")))
