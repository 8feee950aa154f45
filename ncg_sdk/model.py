"""A bundle, running in this process."""

import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from itertools import starmap
from typing import Any, NamedTuple, cast

import numpy as np

from ncg_sdk.answers import Answer
from ncg_sdk.arrays import Floats
from ncg_sdk.batching import Batcher
from ncg_sdk.beliefs import Taxonomy
from ncg_sdk.bundle import Bundle
from ncg_sdk.classifier import Classifier
from ncg_sdk.errors import ImageError, NcgError
from ncg_sdk.familiarity import is_unfamiliar
from ncg_sdk.images import ImageInput, each_held_still, held_still, image_name
from ncg_sdk.interventions import Do, Statements, as_arrays
from ncg_sdk.onnx_runtime import Precision, RuntimeFactory, onnx_runtime
from ncg_sdk.options import DEFAULT_TOP, Options, Query
from ncg_sdk.prediction import Prediction, Step
from ncg_sdk.runtime import Reasoning, Runtime, encode_decodable
from ncg_sdk.sessions import Device


class Seen(NamedTuple):
    """All that a model needs to remember of an image. `plain` is its reasoning without interventions."""

    bundle: str
    image: str | None
    features: Floats
    plain: Reasoning | None = None
    familiarity: float | None = None


class Model(Classifier):
    def __init__(self, bundle: Bundle, runtime: Runtime) -> None:
        self.bundle, self.graph, self.runtime = bundle, bundle.graph, runtime
        self.taxonomy, self.familiarity = Taxonomy(bundle.graph), bundle.familiarity()
        self._batcher: Batcher[tuple[ImageInput, Query], Prediction] = Batcher(
            self._predict, runtime.encoder.streams, runtime.encoder.batch_size
        )

    def predict(self, image: ImageInput, do: Do | None = None, top: int = DEFAULT_TOP, **options: Any) -> Prediction:
        (result,) = self._predict([(image, self._query(do, top, options))])
        if isinstance(result, ImageError):
            raise result
        return result

    def submit(
        self, image: ImageInput, do: Do | None = None, top: int = DEFAULT_TOP, **options: Any
    ) -> Future[Prediction]:
        """`predict`, queued to share a batch with whatever else is submitted."""
        return self._batcher.submit((held_still(image), self._query(do, top, options)))

    def predict_many(
        self, images: Iterable[ImageInput], do: Do | None = None, top: int = DEFAULT_TOP, **options: Any
    ) -> Iterator[Prediction | ImageError]:
        query = self._query(do, top, options)
        return self._batcher.map((image, query) for image in each_held_still(images))

    def intervene(self, prediction: Prediction, do: Do | None, top: int = DEFAULT_TOP, **options: Any) -> Prediction:
        seen = getattr(prediction, "memory", None)
        if not isinstance(seen, Seen) or seen.bundle != self.bundle.manifest.id:
            raise NcgError("intervene needs a prediction that this model made. Call predict first.")
        return self.reconsider(seen, do, top, **options)

    def reconsider(self, seen: Seen, do: Do | None, top: int = DEFAULT_TOP, **options: Any) -> Prediction:
        """`intervene`, for a caller that has kept only a prediction's `memory`."""
        return self._answer_alone(seen, self._query(do, top, options))

    def reconsider_to_draw(self, seen: Seen, do: Do | None, **options: Any) -> Prediction:
        """`reconsider` with the whole trace, made only as far as it is read. It cannot be serialised or compared."""
        query = Query.of(self.graph, do, Options.of(**options | {"trace": "all"}))
        return self._answer_alone(seen, query._replace(lazy_trace=True))

    def close(self) -> None:
        self._batcher.close()

    def _query(self, do: Do | None, top: int, options: dict[str, Any]) -> Query:
        return Query.of(self.graph, do, Options.of(top=top, **options))

    def _predict(self, requests: Sequence[tuple[ImageInput, Query]]) -> list[Prediction | ImageError]:
        manifest, runtime = self.bundle.manifest, self.runtime
        images = [image for image, _ in requests]
        encoded = encode_decodable(runtime.encoder, images, manifest.preprocessing, runtime.decoder)
        cases = [
            (Seen(manifest.id, image_name(image), features), query)
            for (image, query), features in zip(requests, encoded, strict=True)
            if not isinstance(features, ImageError)
        ]
        answers = self._answer_together(cases) if len(cases) > 1 else starmap(self._answer_alone, cases)
        return [features if isinstance(features, ImageError) else next(answers) for features in encoded]

    def _reason(self, features: Floats, rows: list[Statements]) -> Reasoning:
        return self.runtime.reasoner(features, *as_arrays(self.graph, rows))

    def _answer_alone(self, seen: Seen, query: Query) -> Prediction:
        before = seen.plain or self._reason(seen.features[None], [{}]).row(0)
        after = self._reason(seen.features[None], [query.statements]).row(0) if query.statements else before
        return self._answer(seen._replace(plain=before), query, before, after)

    def _answer_together(self, cases: list[tuple[Seen, Query]]) -> Iterator[Prediction]:
        """Nothing is kept as `plain`: a row of it would hold the whole batch in memory."""
        features = np.stack([seen.features for seen, _ in cases])
        statements = [query.statements for _, query in cases]
        before = self._reason(features, [{}] * len(cases))
        after = self._reason(features, statements) if any(statements) else before
        for row, (seen, query) in enumerate(cases):
            yield self._answer(seen, query, before.row(row), after.row(row))

    def _answer(self, seen: Seen, query: Query, before: Reasoning, after: Reasoning) -> Prediction:
        answer = Answer(self.bundle, self.taxonomy, query, before, after)
        if self.familiarity and seen.familiarity is None:
            seen = seen._replace(familiarity=self.familiarity(seen.features, before.probabilities))
        labels = answer.labels()
        return Prediction(
            image=seen.image,
            labels=labels,
            labels_before=answer.labels_before() if query.statements else labels,
            do={self.graph.concepts[node].id: value for node, value in query.statements.items()},
            warnings=answer.warnings(),
            trace=cast(tuple[Step, ...], answer.trace()) if query.lazy_trace else tuple(answer.trace()),
            bundle=seen.bundle,
            questions=answer.questions(),
            backed_off=answer.backed_off(),
            concepts=answer.concepts(),
            unfamiliar=is_unfamiliar(seen.familiarity),
            familiarity=seen.familiarity,
            calibrated=self.bundle.manifest.calibrated,
            effects=answer.effects(self.runtime.reasoner, seen.features),
            memory=seen,
        )


def load(
    path: str | os.PathLike[str],
    device: Device = "auto",
    precision: Precision = "auto",
    runtime: RuntimeFactory = onnx_runtime,
) -> Model:
    """Verify the bundle at `path` and run it here.

    `device="cuda"` fails rather than use the CPU. `precision="fp32"` leaves a faster encoder unused.
    `runtime` runs it on something other than onnxruntime, such as `ncg_training.cuda.fastest_runtime`.
    """
    bundle = Bundle.open(path)
    model = Model(bundle, runtime(bundle, device, precision))
    bundle.check_not_replaced()
    return model
