"""One concept: its name, its probability, its scores, and what was said of it."""

from xml.etree.ElementTree import Element

from ncg_sdk.drawing import svg
from ncg_sdk.drawing.excerpt import Excerpt
from ncg_sdk.drawing.lettering import measure, wrap
from ncg_sdk.drawing.wording import addition, stated, verdict
from ncg_sdk.prediction import Step, score_of
from ncg_sdk.text import percent

STAGES = {"before reasoning": "#d3d7e2", "after reasoning": "#b9d7fb", "after interventions": "#b8bcff"}

_PADDING, _NAME_SIZE, _LINE = 10, 13.5, 16
_METER_HEIGHT = 15


def name_lines(step: Step, width: float) -> list[str]:
    return wrap(step.name, width - 2 * _PADDING, _NAME_SIZE, bold=True, most=3)


def card_height(step: Step, width: float) -> float:
    return 58 + _LINE * len(name_lines(step, width))


def draw_card(card: Element, excerpt: Excerpt, node: int, width: float, height: float, told: bool) -> None:
    """`told` says whether there are interventions, and so a third score to show."""
    step = excerpt.steps[node]
    is_answer, ruled_out = node == excerpt.answer, step.after.probability == 0 < step.before.probability
    outline, badge = _marking(excerpt, node)
    now, was = percent(step.after.probability), percent(step.before.probability)
    card.set("data-concept", str(node))
    terms = (f"{term}: {figure}" for term, figure in addition(step))
    svg.add(card, "title", "; ".join([f"{step.name}, {now}", *filter(None, [badge]), *terms]))
    svg.add(
        card,
        "rect",
        class_="frame",
        width=width,
        height=height,
        rx=10,
        fill=svg.ACCENT_WASH if is_answer else "#f8f9fb" if ruled_out else svg.PAPER,
        stroke=outline,
        stroke_width=2 if badge else 1.2,
    )
    ink = svg.MUTED if ruled_out else svg.INK
    for i, line in enumerate(name_lines(step, width)):
        svg.write(card, line, _PADDING, 22 + _LINE * i, _NAME_SIZE, ink, bold=True)
    svg.write(card, now, _PADDING, height - 32, 15, svg.ACCENT if is_answer else ink, bold=is_answer)
    if was != now:
        svg.write(card, f"was {was}", width - _PADDING, height - 32, 11.5, svg.MUTED, anchor="end")
    scores = [score_of(step.before.evidence), step.before.score, step.after.score]
    _draw_scores(svg.group(card, _PADDING, height - 24), scores if told else scores[:2], width - 2 * _PADDING)
    if badge:
        _draw_badge(svg.group(card, width - _PADDING, height), badge, outline)


def draw_meter(parent: Element, score: float, colour: str, width: float) -> None:
    svg.add(parent, "rect", width=width, height=_METER_HEIGHT, rx=3, fill="#eef0f5")
    svg.add(parent, "rect", width=width * score, height=_METER_HEIGHT, rx=3, fill=colour)


def _marking(excerpt: Excerpt, node: int) -> tuple[str, str]:
    """The outline's colour and the badge's words."""
    if (value := excerpt.steps[node].do) is not None:
        return svg.VERDICTS[verdict(value)], stated(value)
    if node == excerpt.answer:
        return svg.ACCENT, "answer"
    if node == excerpt.asked:
        return svg.QUESTION, "ask"
    return "#aab0ee" if node in excerpt.path else svg.RULE, ""


def _draw_scores(parent: Element, scores: list[float], width: float) -> None:
    gap = 9
    each = (width + gap) / len(scores) - gap
    for i, (score, colour) in enumerate(zip(scores, STAGES.values(), strict=False)):
        meter = svg.group(parent, i * (each + gap), 0)
        draw_meter(meter, score, colour, each)
        svg.write(meter, f"{score:.2f}", each / 2, 11.3, 10.5, anchor="middle")
        if i:
            svg.add(meter, "path", d="M-6 4.5l3 3l-3 3", fill="none", stroke=svg.FAINT, stroke_width=1.2)


def _draw_badge(corner: Element, words: str, colour: str) -> None:
    width = measure(words.upper(), 9, bold=True) + 14
    svg.add(corner, "rect", x=-width, y=-6, width=width, height=15, rx=7.5, fill=colour)
    svg.write(corner, words.upper(), -width / 2, 4.8, 9, svg.PAPER, bold=True, anchor="middle")
