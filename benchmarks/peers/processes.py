"""Running a server on loopback, and leaving no process or file of it behind."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from peer import HOST

START_SECONDS = 90
LOG_LINES = 25

ENVIRONMENT = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    "OTEL_SDK_DISABLED": "true",  # FastAPI's.
    "OPENBLAS_NUM_THREADS": "1",  # Or every worker's numpy spins on every core.
}


@contextmanager
def serving(arguments: list[object], ready_line: str, workers: int = 1) -> Iterator[str]:
    """Run Python with these arguments and then a port. Gives the address once each worker has printed its line."""
    with socket.create_server((HOST, 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder, (log := Path(folder, "log")).open("a") as output:
        process = subprocess.Popen(
            [sys.executable, *map(str, arguments), str(port)],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env=os.environ | ENVIRONMENT | {"TMPDIR": folder},
            process_group=0,
        )
        try:
            _wait_for(process, log, lambda: log.read_text().count(ready_line) >= workers and _accepts(port))
            yield f"{HOST}:{port}"
        except Exception:
            print(*log.read_text().splitlines(keepends=True)[-LOG_LINES:], sep="", end="", file=sys.stderr)
            raise
        finally:
            _kill(process)


def _wait_for(process: subprocess.Popen[bytes], log: Path, is_ready: Callable[[], bool]) -> None:
    deadline = time.monotonic() + START_SECONDS
    while not is_ready():
        if process.poll() is not None:
            raise ChildProcessError(f"the server exited with status {process.returncode}")
        if "Traceback" in log.read_text():  # mosec would restart the worker for ever.
            time.sleep(0.5)  # For the rest of the traceback.
            raise ChildProcessError("a worker failed to start")
        if time.monotonic() > deadline:
            raise TimeoutError(f"not ready after {START_SECONDS} s")
        time.sleep(0.1)


def _accepts(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def _kill(process: subprocess.Popen[bytes]) -> None:
    """multiprocessing's resource tracker goes last, once it has had a moment to free the others' semaphores."""
    with suppress(psutil.Error):
        root = psutil.Process(process.pid)
        family = [root, *root.children(recursive=True)]
        for member in family:
            if "resource_tracker" not in " ".join(member.cmdline()):
                member.kill()
        psutil.wait_procs(family, timeout=1)
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
