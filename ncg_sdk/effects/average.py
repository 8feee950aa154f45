"""The average effect of each concept on each label, over many images."""

import os
from collections.abc import Iterable
from itertools import tee
from pathlib import Path
from typing import Any

import msgspec

from ncg_sdk.effects.experiment import Experiment
from ncg_sdk.effects.trials import Trials
from ncg_sdk.errors import DataError, ImageError
from ncg_sdk.folders import may_be_image, walk
from ncg_sdk.images import ImageInput, image_name
from ncg_sdk.interventions import Do
from ncg_sdk.model import Model
from ncg_sdk.options import Options, Query
from ncg_sdk.prediction import Effect


class LabelEffects(msgspec.Struct, frozen=True):
    """A label and the effect on it of each of its ancestors, the strongest first."""

    id: str
    name: str
    concepts: tuple[Effect, ...]


class Failure(msgspec.Struct, frozen=True):
    image: str | None
    error: str


class AverageEffects(msgspec.Struct, frozen=True):
    """Every figure is a mean over the `images` that could be read, whatever each of them shows."""

    images: int
    failures: tuple[Failure, ...]
    do: dict[str, float]
    bundle: str
    labels: tuple[LabelEffects, ...]

    def ranked(self) -> list[tuple[LabelEffects, Effect]]:
        """Every label with every concept that can affect it, the strongest effect first."""
        pairs = [(label, effect) for label in self.labels for effect in label.concepts]
        return sorted(pairs, key=lambda pair: -abs(pair[1].effect))

    def to_dict(self) -> dict[str, Any]:
        """The object that `ncg explain DIR --effects --json` prints."""
        result: dict[str, Any] = msgspec.to_builtins(self)
        return result


def average_effects(
    model: Model,
    images: str | os.PathLike[str] | Iterable[ImageInput],
    do: Do | None = None,
    effects_on: str | None = None,
) -> AverageEffects:
    """Over a folder or any images, on every label or on one. Only running totals are kept."""
    graph, query = model.graph, Query.of(model.graph, do, Options.of(effects_on=effects_on))
    labels = graph.label_nodes.tolist() if query.effects_on is None else [query.effects_on]
    experiment = Experiment(graph, labels)
    named, to_encode = tee(images_in(images) if isinstance(images, str | os.PathLike) else images)
    total, count, failures = experiment.zeros(), 0, []
    for name, result in zip(
        map(image_name, named), model.predict_many(to_encode, questions=0, trace="none"), strict=True
    ):
        if isinstance(result, ImageError):
            failures.append(Failure(name, str(result)))
        else:
            total += experiment.measure(Trials(graph, model.runtime.reasoner, result.memory.features, query.statements))
            count += 1
    if not count:
        raise DataError(
            f"No image could be read. {failures[0].error}" if failures else "There are no images to average."
        )
    effects = experiment.ranked(total / count)
    return AverageEffects(
        images=count,
        failures=tuple(failures),
        do={graph.concepts[node].id: value for node, value in query.statements.items()},
        bundle=model.bundle.manifest.id,
        labels=tuple(LabelEffects(graph.concepts[n].id, graph.concepts[n].name, effects.get(n, ())) for n in labels),
    )


def images_in(folder: str | os.PathLike[str]) -> list[str]:
    """The files at any depth that may be images."""
    folders = walk(Path(folder), leave_out=lambda reason, path: None)
    found = [str(each.path / name) for each in folders for name in each.files if may_be_image(name)]
    if not found:
        raise DataError(f"There are no images in {os.fspath(folder)}. Name another folder.")
    return found
