"""The key under a drawing. It lists only what the drawing uses."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from ncg_sdk.drawing import svg
from ncg_sdk.drawing.cards import STAGES, draw_meter
from ncg_sdk.drawing.excerpt import Excerpt, Link
from ncg_sdk.drawing.lettering import measure
from ncg_sdk.drawing.links import stroke

_SIZE, _SAMPLE, _LINE = 11.5, 24, 22


def draw_legend(parent: Element, excerpt: Excerpt, told: bool, coverage: str, width: float) -> float:
    """Returns its height."""
    svg.add(parent, "path", d=f"M0 0H{width:g}", stroke=svg.RULE)
    scores = [(f"score {stage}", colour) for stage, colour in STAGES.items()][: 3 if told else 2]
    y = 12 - _LINE
    for entries in (scores, list(_link_samples(excerpt))):
        x = width
        for words, sample in entries:
            length = _SAMPLE + 6 + measure(words, _SIZE)
            if x + length > width:
                x, y = 0, y + _LINE
            entry = svg.group(parent, x, y)
            if isinstance(sample, Link):
                stroke(entry, sample, f"M0 7.5h{_SAMPLE}", on_path=False)
            else:
                draw_meter(entry, 1, sample, _SAMPLE)
            svg.write(entry, words, _SAMPLE + 6, 11.5, _SIZE, svg.MUTED)
            x += length + 14
    svg.write(parent, coverage, 0, y + _LINE + 11.5, _SIZE, svg.MUTED)
    return y + 2 * _LINE - 6


def _link_samples(excerpt: Excerpt) -> Iterator[tuple[str, Link]]:
    yield "edge, by weight", Link(0, 0, 0.6, 0, cut=False)
    if any(link.cut for link in excerpt.links):
        yield "cut by an intervention", Link(0, 0, None, 0, cut=True)
    if any(link.kind == "folded" for link in excerpt.links):
        yield "path through +n concepts", Link(0, 0, None, 1, cut=False)
