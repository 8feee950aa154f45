"""Reading a stranger's `.npz`. `numpy.load` would inflate and allocate whatever the file claims to hold."""

import zipfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ncg_sdk.arrays import Floats
from ncg_sdk.errors import first_line


def read_floats(path: Path, names: Iterable[str]) -> list[Floats]:
    """Finite float32 arrays as `numpy.savez` stores them, each no larger than the file. Raises ValueError otherwise."""
    try:
        with zipfile.ZipFile(path) as archive:
            return [_array(archive, archive.getinfo(f"{name}.npy"), path.stat().st_size) for name in names]
    except Exception as error:  # The zip and header parsers raise many types on damaged files.
        raise ValueError(first_line(error)) from None


def _array(archive: zipfile.ZipFile, member: zipfile.ZipInfo, most_bytes: int) -> Floats:
    if member.compress_type != zipfile.ZIP_STORED:
        raise ValueError(f"{member.filename} is compressed")
    with archive.open(member) as file:
        np.lib.format.read_magic(file)
        shape, by_column, dtype = np.lib.format.read_array_header_1_0(file)
        values = np.frombuffer(file.read(most_bytes), np.float32)
    if dtype != np.float32 or not np.isfinite(values).all():
        raise ValueError(f"{member.filename} is not all finite float32")
    return values.reshape(shape, order="F" if by_column else "C").copy()
