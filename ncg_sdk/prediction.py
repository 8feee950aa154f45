"""What a prediction says. `--json`, the Python API and gRPC all carry these fields."""

from dataclasses import dataclass, field, fields
from typing import Any

import msgspec


class Label(msgspec.Struct, frozen=True):
    id: str
    name: str
    probability: float


class Message(msgspec.Struct, frozen=True):
    """What one parent adds to a concept's value. It is zero on an edge that an intervention has cut."""

    parent: str
    name: str
    weight: float
    value: float


class State(msgspec.Struct, frozen=True):
    """A concept in one run of the graph: `evidence` plus the `messages` gives `value`.

    `score` is the graph's belief in the concept, and obeys Pearl's `do`. `probability` is the sum of
    the probabilities of the labels at or below it, and so also follows what was said of other concepts.
    """

    evidence: float
    messages: tuple[Message, ...]
    value: float
    score: float
    probability: float


class Step(msgspec.Struct, frozen=True):
    """One concept of a trace, `before` and `after` the interventions. `do` is the value it was given, if any."""

    id: str
    name: str
    do: float | None
    before: State
    after: State


@dataclass(frozen=True)
class Prediction:
    """The best answer that agrees with the interventions, and why.

    `labels` are best first and leave out those that were ruled out; `labels_before` are the answer
    without interventions. `do` has the interventions by concept id. `trace` runs from general to specific
    and holds the top label, its ancestors, the concepts in `do` and the top label before.
    """

    image: str | None
    labels: tuple[Label, ...]
    labels_before: tuple[Label, ...]
    do: dict[str, float]
    warnings: tuple[str, ...]
    trace: tuple[Step, ...]
    bundle: str
    # What `intervene` needs in place of the image. Only the classifier that made it knows what it is.
    memory: Any = field(default=None, repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        """The object that `ncg predict --json` prints."""
        shown = {part.name: getattr(self, part.name) for part in fields(self) if part.repr}
        result: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(shown))
        return result
