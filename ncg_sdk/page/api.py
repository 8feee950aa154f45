"""What the page can ask of a model: to look at a photo, to reason about it, and to find a concept."""

import base64
import io
import secrets
import threading
from typing import Annotated, Any

import msgspec
from cachetools import LRUCache
from PIL import Image

from ncg_sdk.dialogue import DEFAULT_CONFIDENCE
from ncg_sdk.errors import ConceptError, NcgError
from ncg_sdk.graph_views import summary
from ncg_sdk.images import Preprocessing, decode
from ncg_sdk.model import Model, Seen
from ncg_sdk.options import Options, Query
from ncg_sdk.page.views import Json, answer_view, matches_view

MAX_UPLOAD_BYTES = 64 * 2**20
REMEMBERED_PHOTOS = 64

_PREVIEW = Preprocessing(size=320)


class ForgottenError(NcgError):
    """The photo's features have made way for newer ones, or the server has restarted."""


class Update(msgspec.Struct, frozen=True):
    """`facts` pairs a concept's index with its value. `width` is the room for the drawing, in pixels.

    `effects` are measured only if asked for: on `label`, or else on the answer.
    """

    photo: str
    facts: list[tuple[Annotated[int, msgspec.Meta(ge=0)], float]]
    width: Annotated[float, msgspec.Meta(ge=200, le=4000)]
    effects: bool = False
    label: Annotated[int, msgspec.Meta(ge=0)] | None = None


class Search(msgspec.Struct, frozen=True):
    text: Annotated[str, msgspec.Meta(max_length=100)]


class Api:
    """Keeps only the features of the latest photos. The facts and their history stay in the browser."""

    def __init__(self, model: Model, **options: Any) -> None:
        self._model, self._graph = model, model.graph
        asked = Options.of(**options)
        self._options = msgspec.structs.replace(asked, confidence=asked.confidence or DEFAULT_CONFIDENCE)
        Query.of(self._graph, None, self._options)  # An unknown concept should stop the start, not each update.
        self._photos: LRUCache[str, Seen] = LRUCache(REMEMBERED_PHOTOS)
        self._lock = threading.Lock()

    def about(self, _: bytes) -> Json:
        manifest = self._model.bundle.manifest
        return {"summary": f"{manifest.encoder.name}: {summary(self._graph)}", "maxBytes": MAX_UPLOAD_BYTES}

    def look(self, photo: bytes) -> Json:
        """The preview is made here because a browser cannot show every format that we read."""
        seen = self._model.predict(photo, questions=0, trace="none").memory
        handle, preview = secrets.token_urlsafe(), io.BytesIO()
        with self._lock:
            self._photos[handle] = seen
        Image.fromarray(decode(photo, _PREVIEW)).save(preview, "JPEG", quality=88)
        return {"photo": handle, "preview": f"data:image/jpeg;base64,{base64.b64encode(preview.getvalue()).decode()}"}

    def reason(self, request: bytes) -> Json:
        update = msgspec.json.decode(request, type=Update)
        with self._lock:
            seen = self._photos.get(update.photo)
        if seen is None:
            raise ForgottenError("The server no longer remembers this photo. Choose it again.")
        do = {self._spelling(node): value for node, value in update.facts}
        label = self._spelling(update.label) if update.effects and update.label is not None else None
        options = msgspec.structs.replace(self._options, effects=update.effects, effects_on=label).as_keywords()
        return answer_view(self._graph, self._model.reconsider_to_draw(seen, do, **options), update.width)

    def search(self, request: bytes) -> Json:
        return {"matches": matches_view(self._graph, msgspec.json.decode(request, type=Search).text)}

    def _spelling(self, node: int) -> str:
        """The concept's name where that is unambiguous, since a conflict is reported in the words it was given."""
        if node >= len(self._graph.concepts):
            raise ConceptError("The graph has no such concept. Reload the page.")
        return self._graph.spelling(node)
