"""What a caller may ask of a prediction. Python, the CLI and gRPC all check it here."""

import re
from collections.abc import Iterable
from typing import Annotated, Any, Literal, NamedTuple, Self

import msgspec
import numpy as np

from ncg_sdk.arrays import Flags
from ncg_sdk.errors import ConceptError, NcgError
from ncg_sdk.graph import Graph
from ncg_sdk.interventions import Do, Statements, resolve
from ncg_sdk.names import listing

DEFAULT_TOP = 5

TraceDetail = Literal["none", "default", "all"]


def _rule(description: str, **limits: Any) -> msgspec.Meta:
    return msgspec.Meta(description=description, **limits)


class Options(msgspec.Struct, frozen=True, kw_only=True):
    """The keyword arguments of `predict`, `predict_many` and `intervene`.

    `top`: how many labels to rank.
    `questions`: how many questions to suggest, at most.
    `askable`: the concepts that may be asked about. None means every concept that is not a label.
    `reliability`: the chance that an answer to a question is right. It leaves `do` as it is.
    `confidence`: also give the most specific concept that is at least this probable.
    `concepts`: those whose probabilities are wanted.
    `trace`: none, the concepts that bear on the answer, or all of them.
    `effects`: also rank the concepts by their effect on the top label, and find what would give the runner-up.
    `effects_on`: the label to measure them on instead. It implies `effects`.
    """

    top: Annotated[int, _rule("a whole number from 1 up", ge=1)] = DEFAULT_TOP
    questions: Annotated[int, _rule("a whole number from 0 up", ge=0)] = 1
    askable: Annotated[tuple[str, ...] | None, _rule("a list of concept names")] = None
    reliability: Annotated[float, _rule("above 0.5 and at most 1", gt=0.5, le=1)] = 1.0
    confidence: Annotated[Annotated[float, msgspec.Meta(gt=0, le=1)] | None, _rule("above 0 and at most 1")] = None
    concepts: Annotated[tuple[str, ...], _rule("a list of concept names")] = ()
    trace: Annotated[TraceDetail, _rule("none, default or all")] = "default"
    effects: Annotated[bool, _rule("True or False (effects_on names a label)")] = False
    effects_on: Annotated[str | None, _rule("the name of a label")] = None

    @classmethod
    def of(cls, **given: Any) -> Self:
        """The options, checked as far as they can be without a graph. One given as None takes its default."""
        if unknown := sorted(given.keys() - _TYPES.keys()):
            raise NcgError(f"There is no option {listing(unknown)}. Use {listing(list(_TYPES))}.")
        try:
            return msgspec.convert({name: _plain(value) for name, value in given.items() if value is not None}, cls)
        except msgspec.ValidationError as error:
            name = re.findall(r"\$\.(\w+)", str(error))[-1]
            rule = _TYPES[name].__metadata__[-1].description
            raise NcgError(f"{name} must be {rule}, but it is {given[name]!r:.100}.") from None

    def as_keywords(self) -> dict[str, Any]:
        return msgspec.structs.asdict(self)


_TYPES = {field.name: field.type for field in msgspec.structs.fields(Options)}


class Query(NamedTuple):
    """What is asked of an image, with every name found in the graph."""

    statements: Statements
    options: Options
    askable: Flags  # [concepts]
    chosen: list[int]
    effects_on: int | None = None
    lazy_trace: bool = False

    @classmethod
    def of(cls, graph: Graph, do: Do | None, options: Options) -> Self:
        askable = graph.has_children if options.askable is None else graph.flags(map(graph.find, options.askable))
        label = None if options.effects_on is None else _label_node(graph, options.effects_on)
        return cls(resolve(graph, do), options, askable, [graph.find(name) for name in options.concepts], label)


def _label_node(graph: Graph, name: str) -> int:
    if (node := graph.find(name)) not in graph.label_nodes:
        below = [graph.spelling(label) for label in graph.label_nodes[graph.labels_under(node)]]
        raise ConceptError(f"Effects are measured on a label, and {name!r} is not one. Try {listing(below, 4)}.")
    return node


def _plain(value: Any) -> Any:
    """numpy's numbers and strings as Python's, and any collection as a list."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return [str(item) if isinstance(item, str) else item for item in value]
    return value
