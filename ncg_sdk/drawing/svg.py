"""The palette, and SVG elements. Text enters only through ElementTree, which escapes it.

Styles are attributes, so the same markup works in a file, in a rasteriser and under the page's security policy.
"""

from xml.etree.ElementTree import Element, SubElement

from ncg_sdk.text import printable

INK, MUTED, FAINT, RULE, PAPER = "#171c2b", "#5c6478", "#a9b0c0", "#d9dde7", "#ffffff"
ACCENT, ACCENT_WASH = "#4049d6", "#f3f4ff"
NEGATIVE, QUESTION = "#c2610c", "#8a35c9"
VERDICTS = {"true": "#0b7a55", "false": "#c62f3e", "unsure": "#9a6200"}
CUT, WARNING = VERDICTS["false"], VERDICTS["unsure"]


def add(parent: Element, tag: str, content: str | None = None, **attributes: str | float) -> Element:
    """`stroke_width=2` gives `stroke-width="2"`, and `class_` gives `class`."""
    written = {
        name.rstrip("_").replace("_", "-"): printable(value) if isinstance(value, str) else f"{round(value, 2):g}"
        for name, value in attributes.items()
    }
    element = SubElement(parent, tag, written)
    element.text = None if content is None else printable(content)
    return element


def group(parent: Element, x: float, y: float, **attributes: str | float) -> Element:
    return add(parent, "g", None, transform=f"translate({x:.1f} {y:.1f})", **attributes)


def write(
    parent: Element,
    content: str,
    x: float,
    y: float,
    size: float,
    fill: str = INK,
    bold: bool = False,
    anchor: str = "start",
) -> None:
    weight = 700 if bold else 400
    add(parent, "text", content, x=x, y=y, font_size=size, fill=fill, font_weight=weight, text_anchor=anchor)
