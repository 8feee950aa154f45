"""What the output says of each input."""

from typing import Self

import msgspec

from ncg_sdk.errors import NcgError
from ncg_sdk.prediction import Label, Prediction
from ncg_sdk.scoring.inputs import Input


class Row(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """The fields are the columns. `confidence` is the probability of `label`, the best of the `labels`."""

    image: str
    label_id: str | None = None
    label: str | None = None
    confidence: float | None = None
    labels: tuple[Label, ...] | None = None
    question_id: str | None = None
    question: str | None = None
    backed_off_id: str | None = None
    backed_off: str | None = None
    unfamiliar: bool | None = None
    do: str | None = None
    warning: str | None = None
    bundle: str
    error: str | None = None

    @classmethod
    def answered(cls, item: Input, prediction: Prediction) -> Self:
        best, questions, backed_off = prediction.labels[0], prediction.questions, prediction.backed_off
        return cls(
            image=_encodable(item.name),
            label_id=best.id,
            label=best.name,
            confidence=best.probability,
            labels=prediction.labels,
            question_id=questions[0].id if questions else None,
            question=questions[0].name if questions else None,
            backed_off_id=backed_off.id if backed_off else None,
            backed_off=backed_off.name if backed_off else None,
            unfamiliar=prediction.unfamiliar,
            do="; ".join([f"{id}={value:.7g}" for id, value in prediction.do.items()]) or None,
            warning=" ".join(prediction.warnings) or None,
            bundle=prediction.bundle,
        )

    @classmethod
    def failed(cls, item: Input, error: NcgError, bundle: str) -> Self:
        # The decoder knows an image by its absolute path, or by no name at all.
        known_as = "the image" if item.span or not item.path else item.path
        message = str(error).replace(f"Cannot read {known_as}:", f"Cannot read {item.name}:", 1)
        return cls(image=_encodable(item.name), bundle=bundle, error=_encodable(message))


def _encodable(text: str) -> str:
    r"""A byte of a file's name that is not UTF-8 becomes an escape such as \xe9."""
    if text.isascii():
        return text
    try:
        return text.encode(errors="surrogateescape").decode(errors="backslashreplace")
    except UnicodeEncodeError:  # Half of a UTF-16 pair, which Windows and JSON allow.
        return text.encode(errors="backslashreplace").decode()
