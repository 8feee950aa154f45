"""A poster as the bytes of a file. Each format starts with `MARK`, by which we know a picture of our own."""

import io
import tempfile
from collections.abc import Callable
from pathlib import Path
from xml.etree.ElementTree import Element, tostring

import resvg_py
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from ncg_sdk.drawing.diagram import Diagram
from ncg_sdk.drawing.lettering import FONTS, built_in_font
from ncg_sdk.drawing.poster import MARGIN
from ncg_sdk.drawing.svg import INK, MUTED, RULE, add
from ncg_sdk.drawing.wording import addition

MARK = "Drawn by ncg explain"

_PNG_ZOOM = 2
_STYLE = f"""
body {{ font: 14px/1.5 {FONTS}; color: {INK}; max-width: 896px; margin: 1rem auto }}
svg {{ max-width: 100%; height: auto }}
section {{ margin: 0 3%; columns: 20rem; column-gap: 2rem }}
h2 {{ column-span: all; font-size: 1.2rem }}
table {{ width: 100%; margin-bottom: 1rem; border-collapse: collapse; break-inside: avoid; overflow-wrap: anywhere }}
th {{ text-align: left }}
td:first-child {{ color: {MUTED} }}
td + td {{ text-align: right; white-space: nowrap }}
tr:last-child {{ border-top: 1px solid {RULE} }}
"""


def as_svg(poster: Diagram) -> bytes:
    return f"<!-- {MARK} -->\n{poster.to_svg(MARGIN)}\n".encode()


def as_png(poster: Diagram) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        font = Path(folder, "built-in.ttf")
        font.write_bytes(built_in_font().font_bytes)
        rendered = resvg_py.svg_to_bytes(poster.to_svg(MARGIN), zoom=_PNG_ZOOM, font_files=[str(font)])
    file, text = io.BytesIO(), PngInfo()
    text.add_text("Software", MARK)
    Image.open(io.BytesIO(rendered)).convert("RGB").save(file, "PNG", pnginfo=text)
    return file.getvalue()


def as_html(poster: Diagram) -> bytes:
    """The poster, and the sum behind each of its concepts. It has no scripts and loads nothing."""
    steps = poster.excerpt.steps
    head, sums = Element("head"), Element("section")
    add(head, "meta", charset="utf-8")
    add(head, "meta", name="viewport").set("content", "width=device-width, initial-scale=1")
    add(head, "title", f"Why {steps[poster.excerpt.answer].name}")
    add(head, "style").text = _STYLE
    add(sums, "h2", "How each value adds up")
    for _, step in sorted(steps.items()):
        table = add(sums, "table")
        add(add(table, "tr"), "th", step.name, colspan=2)
        for cells in addition(step):
            row = add(table, "tr")
            for cell in cells:
                add(row, "td", cell)
    top, bottom = (tostring(part, encoding="unicode", method="html") for part in (head, sums))
    body = f"<body>{poster.to_svg(MARGIN)}{bottom}</body>"
    return f'<!doctype html>\n<!-- {MARK} -->\n<html lang="en">{top}{body}</html>\n'.encode()


FORMATS: dict[str, Callable[[Diagram], bytes]] = {".svg": as_svg, ".png": as_png, ".html": as_html}
