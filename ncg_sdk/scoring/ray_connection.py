"""Joining a Ray cluster, or starting one that talks to nothing beyond this machine."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import ray
from ray._private import node, ray_constants

from ncg_sdk.errors import first_line
from ncg_sdk.scoring.errors import WorkerError

LOCAL = "local"


@contextmanager
def connected(address: str) -> Iterator[None]:
    """A program that has called `ray.init` keeps its own connection."""
    with patch.dict(os.environ, RAY_USAGE_STATS_ENABLED="0"), ExitStack() as stack:
        if not ray.is_initialized():
            stack.callback(ray.shutdown)
            _connect(address)
        yield


def _connect(address: str) -> None:
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    try:
        if address == LOCAL:
            _start_private_cluster()
        else:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError, RuntimeError) as error:
        attempt = "start Ray" if address == LOCAL else f"join a Ray cluster at {address}"
        raise WorkerError(f"Cannot {attempt}: {first_line(error)}. Check with `ray status`.") from None


def _start_private_cluster() -> None:
    """Left alone, Ray listens on every interface, and whoever reaches it can run code.

    Even with the dashboard and usage reports off, it also starts an API server that asks the clouds' metadata
    services where it is. No option stops that, and Ray Data needs nothing from that server.
    """
    with (
        patch.dict(os.environ, {ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0"}),
        patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        patch.object(node.Node, "start_api_server"),
    ):
        ray.init(LOCAL, include_dashboard=False, logging_level=logging.ERROR, log_to_driver=False)
