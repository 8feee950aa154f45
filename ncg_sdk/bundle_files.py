"""Reading the files of a bundle that may come from a stranger."""

import hashlib
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from ncg_sdk.errors import BundleError, GraphError, first_line
from ncg_sdk.text import printable


def damaged(path: Path, problem: str) -> BundleError:
    return BundleError(
        f"The bundle {path.parent} is damaged: {path.name} {printable(problem)}. "
        "Copy the bundle again, or make a new one with `ncg train`."
    )


@contextmanager
def reading(path: Path) -> Iterator[Path]:
    """`path`, if it is an ordinary file. What the block cannot read or parse is blamed on it by name."""
    try:
        _check_ordinary(path)
        yield path
    except FileNotFoundError:
        raise damaged(path, "is missing") from None
    except OSError as error:
        raise damaged(path, f"cannot be read ({error.strerror})") from None
    except (ValueError, msgspec.DecodeError, RecursionError, GraphError) as error:
        raise damaged(path, f"is invalid ({first_line(error)})") from None


def read_small(path: Path, max_mib: int) -> bytes:
    if path.stat().st_size > max_mib << 20:
        raise ValueError(f"it is over {max_mib} MiB")
    return path.read_bytes()


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _check_ordinary(path: Path) -> None:
    """A link may lead anywhere, and reading a pipe or a device may never end."""
    mode = path.lstat().st_mode
    if stat.S_ISLNK(mode):
        raise BundleError(
            f"The bundle {path.parent} must hold its own files, but {path.name} is a symbolic link to "
            f"{printable(str(path.readlink()))}. If you trust where its links lead, as in a Hugging Face cache, "
            "copy the folder with `cp -rL` and use the copy."
        )
    if not stat.S_ISREG(mode):
        raise damaged(path, "is not an ordinary file")
