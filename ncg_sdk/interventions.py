"""From what a user states to what the reasoner is given."""

from collections.abc import Iterable, Mapping
from numbers import Real

import numpy as np

from ncg_sdk.arrays import Floats, Indices
from ncg_sdk.errors import ConflictError, InterventionError
from ncg_sdk.graph import Graph
from ncg_sdk.names import listing, normalise

Do = Mapping[str, float]
Statements = dict[int, float]

_WORDS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_VALUES = "Use 1 for true, 0 for false, or a number between them if unsure."


def parse_do(texts: Iterable[str]) -> dict[str, float]:
    """Interventions as typed: `["grouse=1", "black grouse=0"]`."""
    do: dict[str, float] = {}
    for text in texts:
        name, _, typed = (part.strip() for part in text.rpartition("="))
        if not name or not typed:
            raise InterventionError(f"Cannot read the intervention {text!r}. Write CONCEPT=VALUE, as in grouse=1.")
        try:
            value = _checked(name, _WORDS[normalise(typed)] if normalise(typed) in _WORDS else float(typed))
        except ValueError:
            raise InterventionError(f"{typed!r} is not a value for {name!r}. {_VALUES}") from None
        if do.setdefault(name, value) != value:
            raise ConflictError(f"{name}={do[name]:g} and {name}={value:g} contradict each other. Drop one.")
    return do


def check_do(do: Do | None) -> dict[str, float]:
    """`do` as plain names and floats, whatever the graph."""
    if not isinstance(do, Mapping | None) or not all(isinstance(name, str) for name in do or ()):
        raise InterventionError("Give interventions as a mapping from names to values, as in {'grouse': 1}.")
    return {name: _checked(name, value) for name, value in (do or {}).items()}


def resolve(graph: Graph, do: Do | None) -> Statements:
    """Values by concept index, in the graph's order. At least one label agrees with all of them."""
    statements: Statements = {}
    spelling: dict[int, str] = {}
    for name, value in check_do(do).items():
        concept = graph.find(name)
        if statements.setdefault(concept, value) != value:
            raise ConflictError(f"{spelling[concept]} and {name}={value:g} give one concept two values. Drop one.")
        spelling[concept] = f"{name}={value:g}"
    if conflict := [spelling[concept] for concept in _conflict(graph, statements)]:
        advice = "Drop or change one of them." if len(conflict) > 1 else "Drop it."
        raise ConflictError(f"No label agrees with {listing(conflict)}. {advice}")
    return dict(sorted(statements.items()))


def hard(statements: Statements) -> Statements:
    return {concept: value for concept, value in statements.items() if value in (0, 1)}


def excluded_labels(graph: Graph, concept: int, value: float) -> Indices:
    """The labels that one hard statement rules out."""
    if value == 0:
        return graph.labels_under(concept)
    outside = np.ones(len(graph.labels), dtype=bool)
    outside[graph.labels_under(concept)] = False
    return np.flatnonzero(outside)


def as_arrays(graph: Graph, rows: list[Statements]) -> tuple[Floats, Floats]:
    """The reasoner's `do_mask` and `do_value`, each `[rows, concepts]`."""
    mask, values = np.zeros((2, len(rows), len(graph.concepts)), dtype=np.float32)
    for row, statements in enumerate(rows):
        for node, value in statements.items():
            mask[row, node], values[row, node] = 1, value
    return mask, values


def _checked(name: str, value: object) -> float:
    if not isinstance(value, Real | np.bool_) or value < 0 or not value <= 1:
        raise InterventionError(f"{value!r} is not a value for {name!r}. {_VALUES}")
    number = float(value)
    # In float32, a value this near an end would round to it and become a hard statement.
    return number if number in (0, 1) else min(max(number, 1e-7), 1 - 1e-7)


def _conflict(graph: Graph, statements: Statements) -> list[int]:
    """Hard statements that together leave no label, none of them needlessly; or nothing."""
    if not (certain := hard(statements)):
        return []
    objections = np.zeros(len(graph.labels), dtype=np.int64)
    for concept, value in certain.items():
        objections[excluded_labels(graph, concept, value)] += 1
    if not objections.all():
        return []
    needed = []
    for concept, value in certain.items():
        excluded = excluded_labels(graph, concept, value)
        if (objections[excluded] > 1).all():
            objections[excluded] -= 1
        else:
            needed.append(concept)
    return needed
