"""The methods that a model in this process and a client of a server have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any, Self

from ncg_sdk.errors import ImageError
from ncg_sdk.images import ImageInput
from ncg_sdk.interventions import Do
from ncg_sdk.options import DEFAULT_TOP
from ncg_sdk.prediction import Prediction


class Classifier(ABC):
    """Thread-safe. `do` maps a concept's id, name or synonym to 1, 0, or a value between them if unsure.

    `options` are the fields of `Options`.
    """

    @abstractmethod
    def predict(self, image: ImageInput, do: Do | None = None, top: int = DEFAULT_TOP, **options: Any) -> Prediction:
        """The `top` labels of a path, bytes, a PIL image or a uint8 array that agree with `do`."""

    @abstractmethod
    def predict_many(
        self, images: Iterable[ImageInput], do: Do | None = None, top: int = DEFAULT_TOP, **options: Any
    ) -> Iterator[Prediction | ImageError]:
        """A result for each image, in order, using every core. An unreadable image gives its error."""

    @abstractmethod
    def intervene(self, prediction: Prediction, do: Do | None, top: int = DEFAULT_TOP, **options: Any) -> Prediction:
        """What `predict` would say of the same image given `do`, without encoding it again.

        `do` replaces the earlier interventions. To add to them, pass `{**prediction.do, "grouse": 1}`.
        """

    @abstractmethod
    def close(self) -> None:
        """Release threads and connections."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
