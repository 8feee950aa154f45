"""How one peer server is configured. It reaches the server, and each of its workers, as JSON in `sys.argv[1]`."""

import sys
from typing import Literal, Self

import msgspec

HOST = "127.0.0.1"
READY = "A worker is ready."  # Both servers open their port before all of their workers are.

Engine = Literal["onnxruntime fp32", "torch fp32", "torch bf16", "torch fp16", "our int8"]


class Peer(msgspec.Struct, frozen=True, kw_only=True):
    server: Literal["LitServe", "mosec"]
    bundle: str
    device: str
    random_weights: bool
    engine: Engine
    workers: int
    threads: int = 1  # Of each worker.
    batch: int
    wait_ms: int = 10  # For a batch to fill.
    decoders: int = 0  # mosec's: the processes of a stage that only decodes. With none, the workers decode.
    api_servers: int | None = None  # LitServe's: by default, one for each worker.

    @classmethod
    def from_argv(cls) -> Self:
        return msgspec.json.decode(sys.argv[1], type=cls)

    @property
    def name(self) -> str:
        parts = [
            self.server,
            self.engine,
            self.decoders and _count(self.decoders, "decoder"),
            _count(self.workers, "worker"),
            self.threads > 1 and _count(self.threads, "thread"),
            self.api_servers and _count(self.api_servers, "API server"),
            f"batch {self.batch}",
        ]
        return ", ".join(part for part in parts if part)


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
