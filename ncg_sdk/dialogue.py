"""Questions and answers about one image, with a model in this process or a server."""

from typing import Any, Literal

from ncg_sdk.classifier import Classifier
from ncg_sdk.errors import NcgError
from ncg_sdk.images import ImageInput
from ncg_sdk.interventions import Do
from ncg_sdk.options import Options
from ncg_sdk.prediction import Prediction, Question
from ncg_sdk.questions import NOT_SURE

DEFAULT_CONFIDENCE = 0.95


class Dialogue:
    """Asks until a label reaches `confidence` or no question helps. `options` are those of `predict`.

    >>> dialogue = Dialogue(model, "img.jpg", reliability=0.9)
    >>> while dialogue.question:
    ...     dialogue.answer(input(f"{dialogue.question.name}? ") == "y")
    >>> dialogue.prediction.labels[0].name
    """

    def __init__(self, model: Classifier, image: ImageInput, do: Do | None = None, **options: Any) -> None:
        asked = Options.of(**options)
        self._model, self._confidence = model, asked.confidence or DEFAULT_CONFIDENCE
        self._options = asked.as_keywords()
        self._options.update(confidence=self._confidence, questions=max(1, asked.questions))
        self._history = [model.predict(image, do, **self._options)]

    @property
    def prediction(self) -> Prediction:
        return self._history[-1]

    @property
    def answered(self) -> int:
        return len(self._history) - 1

    @property
    def stopped(self) -> Literal["confident", "no question helps"] | None:
        if self.prediction.labels[0].probability >= self._confidence:
            return "confident"
        return None if self.prediction.questions else "no question helps"

    @property
    def question(self) -> Question | None:
        """None once the dialogue has `stopped`."""
        return None if self.stopped else self.prediction.questions[0]

    def answer(self, reply: bool | None) -> Prediction:
        """True for yes, False for no, None for not sure."""
        if (question := self.question) is None:
            raise NcgError("There is no question to answer. Read the prediction, or undo the last answer.")
        value = NOT_SURE if reply is None else question.yes if reply else question.no
        do = {**self.prediction.do, question.id: value}
        self._history.append(self._model.intervene(self.prediction, do, **self._options))
        return self.prediction

    def undo(self) -> bool:
        """Take back the last answer, and say whether there was one."""
        if not self.answered:
            return False
        self._history.pop()
        return True
