"""The most that one request may ask of a server."""

from collections.abc import Collection, Sequence

from ncg_sdk.errors import ImageError, InterventionError, NcgError
from ncg_sdk.images import MAX_ASPECT_RATIO, MAX_BYTES, MAX_PIXELS
from ncg_sdk.service import ncg_pb2 as pb

LIMITS = pb.Limits(
    image_bytes=MAX_BYTES,
    pixels=MAX_PIXELS,
    aspect_ratio=MAX_ASPECT_RATIO,
    batch=64,
    interventions=4096,
    name_length=1024,
    handle_seconds=900,
    batch_effects=8,
)
MAX_MESSAGE_BYTES = LIMITS.image_bytes + 2**20


def check_bytes(image: bytes) -> None:
    if len(image) > LIMITS.image_bytes:
        raise ImageError(f"Cannot read the image: it is over {LIMITS.image_bytes >> 20} MiB. Scale it down.")


def asks_for_effects(request: pb.PredictRequest | pb.InterveneRequest) -> bool:
    return request.options.effects or request.options.HasField("effects_on")


def check_batch(requests: Sequence[pb.PredictRequest | pb.InterveneRequest]) -> None:
    if len(requests) > LIMITS.batch:
        raise NcgError(f"The batch has {len(requests)} requests. Send at most {LIMITS.batch}, or use PredictStream.")
    # Requests by handle take turns, so everyone else's would wait behind these.
    by_handle = [request for request in requests if getattr(request, "handle", "")]
    if sum(map(asks_for_effects, by_handle)) > LIMITS.batch_effects:
        raise NcgError(f"At most {LIMITS.batch_effects} requests of a batch may ask for effects by handle. Split it.")


def check_names(names: Collection[str]) -> None:
    if len(names) > LIMITS.interventions:
        raise InterventionError(f"The request names {len(names)} concepts. Name at most {LIMITS.interventions}.")
    if any(len(name) > LIMITS.name_length for name in names):
        raise InterventionError(f"A concept's name is over {LIMITS.name_length} characters long. Use its id.")
