"""What stops a whole job. A bad image or intervention stops only its row."""

from ncg_sdk.errors import NcgError


class OutputError(NcgError):
    """Results cannot, or must not, be written where they were asked for."""

    status = "FAILED_PRECONDITION"


class WorkerError(NcgError):
    """The processes that score keep dying, or cannot be had."""

    status = "UNAVAILABLE"
