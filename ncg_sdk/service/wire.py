"""Between the SDK's objects and the proto's messages. Fields are matched by name."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import grpc
import msgspec
from google.protobuf.descriptor import Descriptor
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from ncg_sdk import errors
from ncg_sdk.errors import ConceptError, NcgError, ServerError
from ncg_sdk.interventions import Do, check_do
from ncg_sdk.options import Options
from ncg_sdk.prediction import Prediction
from ncg_sdk.service import ncg_pb2 as pb
from ncg_sdk.service.limits import check_names

SERVICE = pb.DESCRIPTOR.services_by_name["Classifier"]
KIND_TRAILER = "ncg-error"

# What a prediction holds that only the process that asked for it can know.
LOCAL_FIELDS = ("image", "memory")

_LONGEST_MESSAGE = 600  # Percent-encoded, any text this long fits in the 8 KiB that gRPC allows for trailers.


def pack_query(do: Do | None, top: int, options: dict[str, Any]) -> dict[str, Any]:
    """The fields that every request has, checked as far as they can be without the graph."""
    chosen = Options.of(top=top, **options).as_keywords()
    chosen |= {count: min(chosen[count], 2**32 - 1) for count in ("top", "questions")}
    chosen["askable"] = None if chosen["askable"] is None else {"names": chosen["askable"]}
    try:
        checked = pb.PredictRequest(do=check_do(do), options=pb.Options(**chosen))
    except ValueError:
        raise ConceptError("A concept's name is not valid Unicode. Use its id.") from None
    return {"do": checked.do, "options": checked.options}


def unpack_query(request: pb.PredictRequest | pb.InterveneRequest) -> dict[str, Any]:
    """The keywords of `Model.predict`. None stands for an option's default."""
    check_names([request.options.effects_on])
    options = plain(request.options)
    askable = options["askable"] and options["askable"]["names"]
    return options | {"askable": askable, "do": _sorted(request.do)}


def pack(prediction: Prediction, handle: str) -> pb.Prediction:
    shared = {name: value for name, value in vars(prediction).items() if name not in LOCAL_FIELDS}
    return pb.Prediction(**msgspec.to_builtins(shared), handle=handle)


def unpack(reply: pb.Prediction, image: str | None, memory: object) -> Prediction:
    return msgspec.convert(plain(reply) | {"image": image, "memory": memory}, Prediction)


def plain(message: Message) -> dict[str, Any]:
    """Every field as built-in types, with None for an optional one that is unset."""
    fields: dict[str, Any] = {}
    for name, optional, convert in _readers(message.DESCRIPTOR):
        if optional and not message.HasField(name):
            fields[name] = None
        else:
            value = getattr(message, name)
            fields[name] = convert(value) if convert else value
    return fields


def status_of(error: NcgError) -> grpc.StatusCode:
    return grpc.StatusCode[error.status]


def message_of(error: NcgError) -> str:
    return str(error)[:_LONGEST_MESSAGE]


def pack_error(error: NcgError) -> pb.Error:
    return pb.Error(code=status_of(error).value[0], kind=type(error).__name__, message=message_of(error))


def error_class(kind: str) -> type[NcgError]:
    """The class that a server named. A newer server may name one that this release lacks."""
    found = getattr(errors, kind, None)
    return found if isinstance(found, type) and issubclass(found, NcgError) else ServerError


@cache
def _readers(kind: Descriptor) -> list[tuple[str, bool, Callable[[Any], Any] | None]]:
    """Worked out once for each type, because a trace has hundreds of fields."""
    empty = GetMessageClass(kind)()
    return [
        (field.name, field.has_presence, _converter(getattr(empty, field.name), field.message_type is not None))
        for field in kind.fields
    ]


def _converter(example: object, holds_messages: bool) -> Callable[[Any], Any] | None:
    if isinstance(example, Message):
        return plain
    if hasattr(example, "keys"):
        return _sorted
    if holds_messages:
        return lambda messages: [plain(message) for message in messages]
    return list if hasattr(example, "extend") else None


def _sorted(entries: Mapping[str, float]) -> dict[str, float]:
    """A map's own order changes from process to process."""
    return dict(sorted(entries.items()))
