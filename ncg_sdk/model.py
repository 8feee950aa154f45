"""A bundle, running in this process."""

import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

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
from ncg_sdk.onnx_runtime import Precision, onnx_runtime
from ncg_sdk.options import DEFAULT_TOP, Options, Query
from ncg_sdk.prediction import Prediction
from ncg_sdk.runtime import Reasoning, Runtime, encode_decodable
from ncg_sdk.sessions import Device


class Seen(NamedTuple):
    """All that a model needs to remember of an image. `plain` is its reasoning without interventions."""

    bundle: str
    image: str | None
    features: Floats
    plain: Reasoning | None = None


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
        return self._answer(seen, self._query(do, top, options))

    def close(self) -> None:
        self._batcher.close()

    def _query(self, do: Do | None, top: int, options: dict[str, Any]) -> Query:
        return Query.of(self.graph, do, Options.of(top=top, **options))

    def _predict(self, requests: Sequence[tuple[ImageInput, Query]]) -> list[Prediction | ImageError]:
        manifest = self.bundle.manifest
        encoded = encode_decodable(self.runtime.encoder, [image for image, _ in requests], manifest.preprocessing)
        return [
            features
            if isinstance(features, ImageError)
            else self._answer(Seen(manifest.id, image_name(image), features), query)
            for (image, query), features in zip(requests, encoded, strict=True)
        ]

    def _reason(self, features: Floats, statements: Statements) -> Reasoning:
        """One row at a time: a row's last bit depends on its place in a batch, and an answer must not."""
        return self.runtime.reasoner(features[None], *as_arrays(self.graph, [statements])).row(0)

    def _answer(self, seen: Seen, query: Query) -> Prediction:
        before = seen.plain or self._reason(seen.features, {})
        after = self._reason(seen.features, query.statements) if query.statements else before
        answer = Answer(self.bundle, self.taxonomy, query, before, after)
        familiarity = self.familiarity(seen.features, before.probabilities) if self.familiarity else None
        return Prediction(
            image=seen.image,
            labels=answer.labels(),
            labels_before=answer.labels_before(),
            do={self.graph.concepts[node].id: value for node, value in query.statements.items()},
            warnings=answer.warnings(),
            trace=answer.trace(),
            bundle=seen.bundle,
            questions=answer.questions(),
            backed_off=answer.backed_off(),
            concepts=answer.concepts(),
            unfamiliar=is_unfamiliar(familiarity),
            familiarity=familiarity,
            calibrated=self.bundle.manifest.calibrated,
            memory=seen._replace(plain=before),
        )


def load(path: str | os.PathLike[str], device: Device = "auto", precision: Precision = "auto") -> Model:
    """Verify the bundle at `path` and run it here.

    `device="cuda"` fails rather than use the CPU. `precision="fp32"` leaves a faster encoder unused.
    """
    bundle = Bundle.open(path)
    model = Model(bundle, onnx_runtime(bundle, device, precision))
    bundle.check_not_replaced()
    return model
