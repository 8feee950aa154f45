"""Every failure that a user can cause or fix. Each message is one line that says what to do."""

from typing import ClassVar


class NcgError(Exception):
    """The base of all our errors. `status` names the gRPC code that carries one to a client."""

    status: ClassVar[str] = "INVALID_ARGUMENT"


class ImageError(NcgError):
    """An image is missing, unreadable or past a limit."""


class InterventionError(NcgError):
    """An intervention is malformed."""


class ConceptError(InterventionError):
    """A name matches no concept, or more than one."""


class ConflictError(InterventionError):
    """Interventions contradict each other, or leave no label."""


class GraphError(NcgError):
    """A graph, or the file that describes it, is invalid."""


class DataError(NcgError):
    """Labelled images cannot be used as they are."""


class BundleError(NcgError):
    """A bundle is missing or damaged, or cannot be written where it was asked for."""

    status = "FAILED_PRECONDITION"


class EncoderError(NcgError):
    """An encoder is unknown, or its weights cannot be had."""

    status = "FAILED_PRECONDITION"


class DeviceError(NcgError):
    """The requested device does not work here."""

    status = "FAILED_PRECONDITION"


class ListenError(NcgError):
    """A server cannot, or must not, listen where it was asked to."""

    status = "FAILED_PRECONDITION"


class AccessError(NcgError):
    """A token or a certificate is missing, unusable or wrong."""

    status = "UNAUTHENTICATED"


class HandleError(NcgError):
    """A server does not know a handle. Our clients answer this by sending the image again."""

    status = "NOT_FOUND"


class ServerError(NcgError):
    """A server gave no answer, through no fault of the request."""

    status = "INTERNAL"


class BusyError(ServerError):
    """A server's queue is full."""

    status = "RESOURCE_EXHAUSTED"


class UnavailableError(ServerError):
    """No server can be reached, or it is stopping."""

    status = "UNAVAILABLE"


class DeadlineError(ServerError):
    """The time allowed for a call ran out."""

    status = "DEADLINE_EXCEEDED"


def first_line(error: BaseException) -> str:
    """The gist of another library's error, short enough to quote in one of ours."""
    lines = str(error).strip().splitlines()
    return lines[0][:200].rstrip(". ") if lines else type(error).__name__
