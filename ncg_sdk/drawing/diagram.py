"""The drawing that the files and the page share: cards, links and a key."""

from itertools import accumulate
from typing import NamedTuple
from xml.etree.ElementTree import Element, tostring

from ncg_sdk.drawing import svg
from ncg_sdk.drawing.cards import card_height, draw_card
from ncg_sdk.drawing.excerpt import Excerpt, Link, excerpt
from ncg_sdk.drawing.layout import Layout, lay_out
from ncg_sdk.drawing.legend import draw_legend
from ncg_sdk.drawing.lettering import FONTS
from ncg_sdk.drawing.links import TAG_WIDTH, Point, draw_line, draw_tag
from ncg_sdk.graph import Graph
from ncg_sdk.prediction import Prediction

_ROW_GAP = 56


class Diagram(NamedTuple):
    element: Element
    width: float
    height: float
    excerpt: Excerpt

    def to_svg(self, margin: float) -> str:
        width, height = round(self.width + 2 * margin), round(self.height + 2 * margin)
        root = Element("svg", xmlns="http://www.w3.org/2000/svg", width=str(width), height=str(height))
        root.attrib |= {"viewBox": f"0 0 {width} {height}", "font-family": FONTS}
        svg.add(root, "rect", width=width, height=height, fill=svg.PAPER)
        svg.group(root, margin, margin).append(self.element)
        return tostring(root, encoding="unicode")


def draw(graph: Graph, prediction: Prediction, width: float) -> Diagram:
    """A prediction made with `trace="all"`, laid out for about `width` pixels."""
    shown, told = excerpt(graph, prediction), bool(prediction.do)
    layout = lay_out(shown, width)
    heights = [0.0] * layout.rows
    for node, slot in layout.cards.items():
        heights[slot.row] = max(heights[slot.row], card_height(shown.steps[node], layout.card_width))
    tops = list(accumulate((height + _ROW_GAP for height in heights), initial=0.0))

    root = Element("g")
    links = svg.add(root, "g", class_="links", aria_hidden="true")
    routes = _routes(layout, tops)
    for link in sorted(routes, key=lambda link: link.child in shown.path):  # The answer's lines lie on top.
        draw_line(links, link, routes[link], link.child in shown.path)
    for link, points in routes.items():
        draw_tag(links, link, points[-1], link.child in shown.path)
    for slot in sorted(layout.cards.values(), key=lambda slot: (slot.row, layout.x[slot])):
        card = svg.group(root, layout.x[slot] - layout.card_width / 2, tops[slot.row], class_="card")
        draw_card(card, shown, slot.node, layout.card_width, heights[slot.row], told)

    foot = tops[-1] - _ROW_GAP + 28
    legend = svg.group(root, 0, foot, class_="legend")
    height = foot + draw_legend(legend, shown, told, _coverage(prediction, shown), layout.width)
    return Diagram(root, layout.width, height, shown)


def _routes(layout: Layout, tops: list[float]) -> dict[Link, list[Point]]:
    """Links into one card arrive side by side, in the order that they come from."""
    routes = {}
    for link, (start, *lanes, end) in layout.routes.items():
        arrivals = sorted(
            (layout.x[route[-2]], other.parent) for other, route in layout.routes.items() if route[-1] == end
        )
        spacing = min(TAG_WIDTH + 14, layout.card_width / len(arrivals))
        offset = spacing * ([parent for _, parent in arrivals].index(link.parent) - (len(arrivals) - 1) / 2)
        routes[link] = [
            (layout.x[start], tops[start.row + 1] - _ROW_GAP),
            *((layout.x[lane], y) for lane in lanes for y in (tops[lane.row] - 14, tops[lane.row + 1] - _ROW_GAP)),
            (layout.x[end] + offset, tops[end.row]),
        ]
    return routes


def _coverage(prediction: Prediction, shown: Excerpt) -> str:
    facts = sum(step.do is not None for step in shown.steps.values())
    some = f", {facts} of {len(prediction.do):,} interventions" if facts < len(prediction.do) else ""
    return f"{len(shown.steps)} of {len(prediction.trace):,} concepts{some}. % is probability."
