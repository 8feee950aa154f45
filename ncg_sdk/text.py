"""Text and figures as people are shown them, in a terminal, a picture, a page or a spreadsheet."""

import re
from functools import lru_cache

# What a terminal would obey, what XML cannot hold, and what would reorder the text around it.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_SURROGATE = re.compile("[\ud800-\udfff]")  # How Python holds a file name's undecodable bytes.
# Where a formula could begin: at the start of a cell, or after what some spreadsheets take for the end of one.
_FORMULA = re.compile(r"(?:^|(?<=[;\t\r\n]))(?=[ \"]*[=+\-@\uff1d\uff0b\uff0d\uff20])|^(?=[\t\r\n])")


def is_utf8(text: str) -> bool:
    return not _SURROGATE.search(text)


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


@lru_cache(maxsize=4096)
def never_a_formula(cell: str) -> str:
    """An apostrophe tells a spreadsheet that what follows is text."""
    return _FORMULA.sub("'", cell)


def percent(fraction: float) -> str:
    """Never 0% or 100% for what is merely close to it."""
    if fraction == 0 or fraction > 1 - 1e-6:
        return f"{fraction:.0%}"
    if 1e-3 <= fraction <= 0.999:
        return f"{fraction:.1%}"
    return "<0.1%" if fraction < 0.5 else ">99.9%"
