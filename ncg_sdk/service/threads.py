"""Where a server's calls run."""

import ctypes
import platform
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from ncg_sdk.sessions import cpu_count

_M_ARENA_MAX = -8
_DONE: Future[None] = Future()
_DONE.set_result(None)


class AtOnce(ThreadPoolExecutor):
    """Works on the caller's thread. gRPC takes no other kind of executor, and asks only when the work is done."""

    def submit(self, work: Callable[..., Any], /, *arguments: Any, **named: Any) -> Future[Any]:
        work(*arguments, **named)
        return _DONE


class CallThreads(ThreadPoolExecutor):
    """gRPC's own thread submits to these, and an error there would stop the server."""

    def submit[Result](self, work: Callable[..., Result], /, *arguments: Any, **named: Any) -> Future[Result]:
        try:
            return super().submit(work, *arguments, **named)
        except RuntimeError:  # The system allows no more threads. The work is queued for those that there are.
            return Future()


def share_heaps() -> None:
    """glibc would spread the calls' threads over eight heaps a core, and each would keep the room of an upload."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, cpu_count())
