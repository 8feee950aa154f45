"""Saving a picture without harm to any other file."""

import os
from pathlib import Path

from ncg_sdk.drawing.formats import FORMATS, MARK
from ncg_sdk.drawing.poster import poster
from ncg_sdk.errors import NcgError
from ncg_sdk.graph import Graph
from ncg_sdk.prediction import Prediction

_MARK_WITHIN = 128


def default_destination(image: str) -> Path:
    """`photos/bird.jpg` gives `bird.why.svg`, in the current folder."""
    return Path(f"{Path(image).stem}.why.svg")


def check_destination(path: Path, image: str | None, replace: bool = False) -> None:
    """Refuse an unknown format, the image itself, and unless `replace` any file but an earlier picture."""
    if path.suffix.lower() not in FORMATS:
        raise NcgError(f"Cannot tell which format {path} should have. End its name with one of {', '.join(FORMATS)}.")
    if not path.exists():
        return
    if image is not None and Path(image).exists() and path.samefile(image):
        raise NcgError(f"{path} is the image to explain. Choose another output.")
    if not replace and not _is_ours(path):
        raise NcgError(f"{path} exists and is not one of our pictures. Choose another output, or add --force.")


def save(graph: Graph, prediction: Prediction, path: str | os.PathLike[str], replace: bool = False) -> None:
    """Draw a prediction made with `trace="all"`, in the format that the path ends with: .svg, .png or .html."""
    path = Path(path)
    check_destination(path, prediction.image, replace)
    picture = FORMATS[path.suffix.lower()](poster(graph, prediction))
    try:
        path.write_bytes(picture)
    except OSError as error:
        raise NcgError(f"Cannot write {path}: {error.strerror}. Choose another output.") from None


def _is_ours(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return MARK.encode() in file.read(_MARK_WITHIN)
