"""One link: a line as thick as its weight, ending in a tag that gives the weight or says why there is none."""

from itertools import pairwise
from xml.etree.ElementTree import Element

from ncg_sdk.drawing import svg
from ncg_sdk.drawing.excerpt import Link

Point = tuple[float, float]

TAG_WIDTH = 34
_TAG_HEIGHT, _ARROW = 14, 6


def draw_line(parent: Element, link: Link, points: list[Point], on_path: bool) -> None:
    """`points` run from the parent's foot to the child's top. The line stops at the tag."""
    *through, (x, y) = points
    curves = (
        f"C{x0:.1f} {(y0 + y1) / 2:.1f} {x1:.1f} {(y0 + y1) / 2:.1f} {x1:.1f} {y1:.1f}"
        for (x0, y0), (x1, y1) in pairwise([*through, (x, y - _ARROW - _TAG_HEIGHT)])
    )
    stroke(parent, link, f"M{points[0][0]:.1f} {points[0][1]:.1f}{''.join(curves)}", on_path)


def stroke(parent: Element, link: Link, path: str, on_path: bool) -> None:
    kind = link.kind
    svg.add(
        parent,
        "path",
        class_=kind,
        d=path,
        fill="none",
        stroke=_colour(link, on_path),
        stroke_width=1.2 + 3.8 * min(abs(link.weight or 0), 1) if kind == "edge" else 1.8,
        stroke_dasharray={"cut": "5 5", "folded": "0.1 5", "edge": "none"}[kind],
        stroke_linecap="round" if kind == "folded" else "butt",
    )


def draw_tag(parent: Element, link: Link, end: Point, on_path: bool) -> None:
    """A cut link has no arrowhead: it stops short of the card."""
    tag, colour = svg.group(parent, *end), _colour(link, on_path)
    words = "cut" if link.cut else f"+{link.skipped}" if link.weight is None else f"{link.weight:.2f}"
    svg.add(
        tag,
        "rect",
        x=-TAG_WIDTH / 2,
        y=-_ARROW - _TAG_HEIGHT,
        width=TAG_WIDTH,
        height=_TAG_HEIGHT,
        rx=_TAG_HEIGHT / 2,
        fill=svg.PAPER,
        stroke=colour,
    )
    svg.write(tag, words, 0, -_ARROW - 3.5, 10, svg.MUTED if colour == svg.FAINT else colour, link.cut, "middle")
    if not link.cut:
        svg.add(tag, "path", d=f"M-4.5 {-_ARROW}h9L0 -0.5z", fill=colour)


def _colour(link: Link, on_path: bool) -> str:
    if link.cut:
        return svg.CUT
    return svg.NEGATIVE if (link.weight or 0) < 0 else svg.ACCENT if on_path else svg.FAINT
