"""A bundle, running in this process."""

import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from typing import NamedTuple

import numpy as np

from ncg_sdk.answers import Answer
from ncg_sdk.arrays import Floats
from ncg_sdk.batching import Batcher
from ncg_sdk.bundle import Bundle
from ncg_sdk.classifier import DEFAULT_TOP, Classifier, check_top
from ncg_sdk.errors import ImageError, NcgError
from ncg_sdk.images import ImageInput, image_name
from ncg_sdk.interventions import Do, Statements, as_arrays, resolve
from ncg_sdk.onnx_runtime import Precision, onnx_runtime
from ncg_sdk.prediction import Prediction
from ncg_sdk.runtime import Runtime, encode_decodable
from ncg_sdk.sessions import Device


class Seen(NamedTuple):
    """All that a model needs to remember of an image."""

    bundle: str
    image: str | None
    features: Floats


class Query(NamedTuple):
    """What is asked of an image, already checked against the graph."""

    statements: Statements
    top: int


class Model(Classifier):
    def __init__(self, bundle: Bundle, runtime: Runtime) -> None:
        self.bundle, self.graph, self.runtime = bundle, bundle.graph, runtime
        self._batcher: Batcher[tuple[ImageInput, Query], Prediction] = Batcher(
            self._predict, runtime.encoder.streams, runtime.encoder.batch_size
        )

    def predict(self, image: ImageInput, do: Do | None = None, top: int = DEFAULT_TOP) -> Prediction:
        (result,) = self._predict([(image, self._query(do, top))])
        if isinstance(result, ImageError):
            raise result
        return result

    def submit(self, image: ImageInput, do: Do | None = None, top: int = DEFAULT_TOP) -> Future[Prediction]:
        """`predict`, queued to share a batch with whatever else is submitted."""
        return self._batcher.submit((image, self._query(do, top)))

    def predict_many(
        self, images: Iterable[ImageInput], do: Do | None = None, top: int = DEFAULT_TOP
    ) -> Iterator[Prediction | ImageError]:
        query = self._query(do, top)
        return self._batcher.map((image, query) for image in images)

    def intervene(self, prediction: Prediction, do: Do | None, top: int = DEFAULT_TOP) -> Prediction:
        seen = getattr(prediction, "memory", None)
        if not isinstance(seen, Seen) or seen.bundle != self.bundle.manifest.id:
            raise NcgError("intervene needs a prediction that this model made. Call predict first.")
        return self.reconsider(seen, do, top)

    def reconsider(self, seen: Seen, do: Do | None, top: int = DEFAULT_TOP) -> Prediction:
        """`intervene`, for a caller that has kept only a prediction's `memory`."""
        return self._reason([(seen, self._query(do, top))])[0]

    def close(self) -> None:
        self._batcher.close()

    def _query(self, do: Do | None, top: int) -> Query:
        return Query(resolve(self.graph, do), check_top(top))

    def _predict(self, requests: Sequence[tuple[ImageInput, Query]]) -> list[Prediction | ImageError]:
        manifest = self.bundle.manifest
        encoded = encode_decodable(self.runtime.encoder, [image for image, _ in requests], manifest.preprocessing)
        readable = [
            (Seen(manifest.id, image_name(image), features), query)
            for (image, query), features in zip(requests, encoded, strict=True)
            if not isinstance(features, ImageError)
        ]
        predictions = iter(self._reason(readable) if readable else ())
        return [item if isinstance(item, ImageError) else next(predictions) for item in encoded]

    def _reason(self, requests: Sequence[tuple[Seen, Query]]) -> list[Prediction]:
        """One run of the reasoner: a plain row for each request, then a row for each that intervenes."""
        told = [(seen, query) for seen, query in requests if query.statements]
        features = np.stack([seen.features for seen, _ in [*requests, *told]])
        statements: list[Statements] = [{} for _ in requests] + [query.statements for _, query in told]
        runs = self.runtime.reasoner(features, *as_arrays(self.graph, statements))
        told_rows = iter(range(len(requests), len(features)))
        predictions = []
        for row, (seen, query) in enumerate(requests):
            after = runs.row(next(told_rows) if query.statements else row)
            answer = Answer(self.bundle, query.statements, runs.row(row), after)
            predictions.append(
                Prediction(
                    image=seen.image,
                    labels=answer.labels(query.top),
                    labels_before=answer.labels_before(query.top),
                    do={self.graph.concepts[node].id: value for node, value in query.statements.items()},
                    warnings=answer.warnings(),
                    trace=answer.trace(),
                    bundle=seen.bundle,
                    memory=seen,
                )
            )
        return predictions


def load(path: str | os.PathLike[str], device: Device = "auto", precision: Precision = "auto") -> Model:
    """Verify the bundle at `path` and run it here.

    `device="cuda"` fails rather than use the CPU. `precision="fp32"` leaves a faster encoder unused.
    """
    bundle = Bundle.open(path)
    return Model(bundle, onnx_runtime(bundle, device, precision))
