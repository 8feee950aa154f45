"""What a prediction says. `--json`, the Python API and gRPC all carry these fields."""

import math
from dataclasses import dataclass, field, fields
from typing import Any, Literal

import msgspec


def score_of(logit: float) -> float:
    """The sigmoid, in a form that cannot overflow."""
    return (1 + math.tanh(logit / 2)) / 2


class Label(msgspec.Struct, frozen=True):
    """A label, or any other concept, with its probability."""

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


class Question(msgspec.Struct, frozen=True):
    """A concept worth asking about. To answer, add it to `do` with the value `yes` or `no`, or 0.5 if not sure.

    `information` is what the answer is expected to tell of the label, in bits. `examples` names the likeliest
    labels below the concept, for a person to whom its name means little.
    """

    id: str
    name: str
    probability: float
    information: float
    yes: float
    no: float
    examples: tuple[str, ...]


class BackedOff(msgspec.Struct, frozen=True):
    """The most specific concept whose probability reaches `confidence`, and its likeliest labels.

    It `stopped` at a label, or above a split that it cannot call. Where the graph has several roots
    it may reach nothing, and then has no `id` or `name`. `reason` says the same in a sentence.
    """

    id: str | None
    name: str | None
    probability: float
    confidence: float
    stopped: Literal["label", "split", "nothing"]
    reason: str
    candidates: tuple[Label, ...]


class Effect(msgspec.Struct, frozen=True):
    """A label's score in the trace with this concept fixed as false and as true. `effect` is the difference.

    `logit_effect` is the same difference in the score's logit, which does not flatten near 0 and 1.
    """

    id: str
    name: str
    effect: float
    if_false: float
    if_true: float
    logit_effect: float


class Counterfactual(msgspec.Struct, frozen=True):
    """The fewest priors to set true or false for the runner-up, which `id` and `name` give, to be the answer.

    If `found`, adding `changes` to `do` gives it that `probability`; they may do so by ruling out the answer, or
    only by moving the scores. `none` says that no set of priors would, and `undecided` that the search reached its
    limit. `reason` says the same in a sentence.
    """

    id: str
    name: str
    outcome: Literal["found", "none", "undecided"]
    reason: str
    changes: dict[str, float] = {}
    probability: float | None = None
    rules_out_answer: bool = False


class Effects(msgspec.Struct, frozen=True):
    """A label, its score in the trace, and the effect on it of each of its ancestors, the strongest first.

    `runner_up` is about the answer's second label, whichever label this is. It is None if only one is left.
    """

    id: str
    name: str
    score: float
    concepts: tuple[Effect, ...]
    runner_up: Counterfactual | None = None


@dataclass(frozen=True)
class Prediction:
    """The best answer that agrees with the interventions, and why.

    `labels` are best first and leave out those that were ruled out; `labels_before` are the answer
    without interventions. `do` has the interventions by concept id. `trace` runs from general to specific
    and holds the top label, its ancestors, the concepts in `do` and the top label before.

    `questions`, `concepts` and `effects` are what the options of those names asked for, and `backed_off` is what
    `confidence` did.
    `unfamiliar` says that the image is unlike any label's; `familiarity` is the share of known images that
    look less familiar. Both are None where the bundle has no images of the likeliest label to judge by.
    `calibrated` says whether the probabilities were fitted to labelled images.
    """

    image: str | None
    labels: tuple[Label, ...]
    labels_before: tuple[Label, ...]
    do: dict[str, float]
    warnings: tuple[str, ...]
    trace: tuple[Step, ...]
    bundle: str
    questions: tuple[Question, ...] = ()
    backed_off: BackedOff | None = None
    concepts: tuple[Label, ...] = ()
    unfamiliar: bool | None = None
    familiarity: float | None = None
    calibrated: bool = False
    effects: Effects | None = None
    # What `intervene` needs in place of the image. Only the classifier that made it knows what it is.
    memory: Any = field(default=None, repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        """The object that `ncg predict --json` prints."""
        shown = {part.name: getattr(self, part.name) for part in fields(self) if part.repr}
        result: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(shown | {"image": None}))
        return result | {"image": self.image}  # A file's name need not be valid Unicode.
