"""Reading the text files that people write."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from ncg_sdk.errors import NcgError


@contextmanager
def open_text(path: str | os.PathLike[str], failure: type[NcgError]) -> Iterator[TextIO]:
    """A UTF-8 file, with every line ending as "\\n". Problems in opening or reading it are raised as `failure`."""
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError:
        cause = "it is not UTF-8 text. Save it as UTF-8 (in a spreadsheet, as CSV UTF-8)"
    except (OSError, ValueError) as error:
        cause = f"{getattr(error, 'strerror', error)}. Check the path"
    else:
        return
    raise failure(f"Cannot read {os.fspath(path)}: {cause}.")


def read_text(path: str | os.PathLike[str], failure: type[NcgError], max_mib: int = 32) -> str:
    with open_text(path, failure) as file:
        text = file.read((max_mib << 20) + 1)
    if len(text) > max_mib << 20:
        raise failure(f"Cannot read {os.fspath(path)}: it is over {max_mib} MiB. Give a smaller file.")
    return text
