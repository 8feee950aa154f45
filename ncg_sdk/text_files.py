"""Reading the text files that people write."""

import os
from pathlib import Path

from ncg_sdk.errors import NcgError


def read_text(path: str | os.PathLike[str], failure: type[NcgError], max_mib: int = 32) -> str:
    """The content of a UTF-8 file, with every line ending as "\\n". Problems are raised as `failure`."""
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            text = file.read((max_mib << 20) + 1)
    except UnicodeDecodeError:
        cause = "it is not UTF-8 text. Save it as UTF-8 (in a spreadsheet, as CSV UTF-8)"
    except (OSError, ValueError) as error:
        cause = f"{getattr(error, 'strerror', error)}. Check the path"
    else:
        if len(text) <= max_mib << 20:
            return text
        cause = f"it is over {max_mib} MiB. Give a smaller file"
    raise failure(f"Cannot read {os.fspath(path)}: {cause}.")
