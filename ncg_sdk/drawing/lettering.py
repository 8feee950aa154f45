"""Fitting text to a width. SVG does not wrap, so lines are measured here."""

import re
import unicodedata
from functools import cache, lru_cache

from PIL import ImageFont

from ncg_sdk.text import printable

# These have nearly the same widths. Aileron comes with Pillow, so it is there on a machine with no fonts.
FONTS = "Helvetica Neue, Helvetica, Arial, Liberation Sans, Aileron, sans-serif"

_BOLD = 1.09
_LONGEST = 2000
_BREAK_AFTER = re.compile(r"(?<=[ _/-])")


@cache
def built_in_font() -> ImageFont.FreeTypeFont:
    font = ImageFont.load_default(100)
    assert isinstance(font, ImageFont.FreeTypeFont)
    return font


def measure(text: str, size: float, bold: bool = False) -> float:
    return sum(map(_ems, text)) * size * (_BOLD if bold else 1)


def wrap(text: str, width: float, size: float, bold: bool = False, most: int = 1) -> list[str]:
    """At most `most` lines, the last ending in an ellipsis if the text goes on."""

    def fits(line: str) -> bool:
        return measure(line.rstrip(), size, bold) <= width

    lines = [""]
    for word in _BREAK_AFTER.split(printable(text[:_LONGEST])):
        for piece in [word] if fits(word) and len(lines) < most else word:
            if fits(lines[-1] + piece):
                lines[-1] += piece
            elif len(lines) < most:
                lines.append(piece)
            else:
                while lines[-1] and not fits(lines[-1] + "…"):
                    lines[-1] = lines[-1][:-1]
                return [line.rstrip() for line in (*lines[:-1], lines[-1].rstrip() + "…")]
    return [line.rstrip() for line in lines]


@lru_cache(maxsize=4096)
def _ems(character: str) -> float:
    if character.isascii():
        return built_in_font().getlength(character) / 100
    if unicodedata.combining(character):
        return 0
    if unicodedata.east_asian_width(character) in "WF":
        return 1.15
    return 0.85 if character.isupper() or not character.isalpha() else 0.62
