"""What the page is sent. Every sentence and figure is worded here, so its script only places text.

Concepts go by their index in the graph, which no name can be mistaken for.
"""

from typing import Any

from ncg_sdk.drawing import wording
from ncg_sdk.drawing.diagram import draw
from ncg_sdk.graph import Graph
from ncg_sdk.graph_views import containing
from ncg_sdk.names import listing
from ncg_sdk.prediction import Effects, Prediction, Question, Step
from ncg_sdk.text import percent, printable

Json = dict[str, Any]

MOST_MATCHES = 8
_MARGIN = 6  # Room for outlines and focus rings.


def answer_view(graph: Graph, prediction: Prediction, width: float) -> Json:
    diagram, question = draw(graph, prediction, width - 2 * _MARGIN), wording.open_question(prediction)
    labels = [graph.index[label.id] for label in prediction.labels]
    facts = [graph.index[id] for id in prediction.do]
    effects = prediction.effects
    measured = [graph.index[id] for id in (effects.id, *(cause.id for cause in effects.concepts))] if effects else []
    shown = {*diagram.excerpt.steps, *labels, *facts, *measured}
    return {
        "concepts": {node: _concept(prediction.trace[node]) for node in shown},
        "labels": labels,
        "warnings": list(map(printable, wording.warnings(prediction))),
        "remarks": list(map(printable, wording.remarks(prediction))),
        "smallPrint": wording.small_print(prediction),
        "question": question and _question(graph, question),
        "confident": wording.is_confident(prediction),
        "effects": effects and _effects(graph, effects),
        "drawing": diagram.to_svg(_MARGIN),
    }


def matches_view(graph: Graph, typed: str) -> list[Json]:
    """Concepts for a name that may be half typed or misspelt, each with enough to tell it from its namesakes."""
    found = containing(graph, typed) or [
        graph.index[concept.id] for name in graph.names.suggest(typed) for concept in graph.names.matches(name)
    ]
    return [_match(graph, node) for node in list(dict.fromkeys(found))[:MOST_MATCHES]]


def _match(graph: Graph, node: int) -> Json:
    concept = graph.concepts[node]
    parents = [graph.concepts[parent].name for parent in graph.parents[node]]
    places = [
        f"{word} {listing(names, 3)}" for word, names in [("under", parents), ("also", concept.synonyms)] if names
    ]
    return {"concept": node, "name": printable(concept.name), "detail": printable("; ".join(places))}


def _concept(step: Step) -> Json:
    return {
        "name": printable(step.name),
        "probability": step.after.probability,
        "percent": percent(step.after.probability),
        "fact": None if step.do is None else {"verdict": wording.verdict(step.do), "words": wording.stated(step.do)},
        "addition": [(printable(term), figure) for term, figure in wording.addition(step)],
    }


def _effects(graph: Graph, effects: Effects) -> Json:
    """Each bar spans the label's score `from` the lower `to` the higher of its two outcomes."""
    runner_up = effects.runner_up
    return {
        "label": graph.index[effects.id],
        "summary": f"Its score is {effects.score:.3f}. "
        + (
            "Each bar shows it with one concept set false, then true." if effects.concepts else "Nothing lies above it."
        ),
        "causes": [
            {
                "concept": graph.index[cause.id],
                "scores": f"{cause.if_false:.3f} → {cause.if_true:.3f}",
                "effect": f"{cause.effect:+z.3f}",
                "lowers": cause.effect < 0,
                "from": min(cause.if_false, cause.if_true),
                "to": max(cause.if_false, cause.if_true),
            }
            for cause in effects.concepts
        ],
        "runnerUp": printable(runner_up.reason) if runner_up else "Only one label is left, so there is no runner-up.",
        "changes": [(graph.index[id], value) for id, value in runner_up.changes.items()] if runner_up else [],
    }


def _question(graph: Graph, question: Question) -> Json:
    examples = [name for name in question.examples if name != question.name]
    such_as = f" For example {listing(examples)}." if examples else ""
    return {
        "concept": graph.index[question.id],
        "name": printable(question.name),
        "detail": printable(f"{percent(question.probability)} likely.{such_as}"),
        "yes": question.yes,
        "no": question.no,
    }
