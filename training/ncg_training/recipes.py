"""The two ways to train: ours, and the paper's."""

from typing import Annotated, Any, Literal

import msgspec

from ncg_sdk.errors import NcgError

WeightKind = Literal["psm", "drl", "one", "zero", "random", "learn"]
Count = Annotated[int, msgspec.Meta(ge=1)]


class Recipe(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The defaults are the default recipe. `docs/training.md` explains each field."""

    name: Literal["default", "paper"] = "default"
    weights: WeightKind = "psm"
    proposer: Literal["labels", "linear", "mlp"] = "labels"
    heads: Count = 1
    update: Literal["identity", "mlp"] = "identity"
    noise: float = 0.0
    intervention_rate: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0.15
    scaled_weight: bool = True
    learning_rate: Annotated[float, msgspec.Meta(gt=0)] = 0.001
    epochs: Count = 2
    batch_size: Count = 512
    seed: Annotated[int, msgspec.Meta(ge=0, lt=2**32)] = 0


_PAPER = {"name": "paper", "noise": 1.0}
_PAPER_BY_PROPOSER: dict[str, dict[str, Any]] = {
    "linear": {"proposer": "linear", "learning_rate": 0.01, "epochs": 50},  # As on Bird.
    "mlp": {
        "proposer": "mlp",
        "heads": 8,
        "update": "mlp",
        "learning_rate": 0.001,
        "epochs": 3,
    },  # As on ImageNet.
}


def make_recipe(name: str = "default", **changes: Any) -> Recipe:
    """A named recipe, with those of `changes` that are not None."""
    changes = {key: value for key, value in changes.items() if value is not None}
    if name == "paper":
        changes = _PAPER | _PAPER_BY_PROPOSER.get(changes.get("proposer", "linear"), {}) | changes
    elif misplaced := sorted(changes.keys() & {"proposer", "heads", "update"}):
        raise NcgError(f"--{misplaced[0]} belongs to the paper's method. Add --recipe paper.")
    try:
        return msgspec.convert({"name": name} | changes, Recipe)
    except msgspec.ValidationError as error:
        raise NcgError(f"That recipe is not valid: {error}.") from None
