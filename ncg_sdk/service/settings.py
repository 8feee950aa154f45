"""What an operator chooses. `ncg serve --help` describes each."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:  # A client imports this module, and must not load onnxruntime.
    from ncg_sdk.onnx_runtime import RuntimeFactory


@dataclass(frozen=True, kw_only=True)
class Settings:
    bundle: Path
    device: Literal["auto", "cpu", "cuda"]
    precision: Literal["auto", "fp32"]
    runtime: RuntimeFactory
    host: str
    port: int
    metrics_port: int | None
    workers: int
    queue: int
    queue_mib: int
    handles: int
    grace: float
    tls_cert: Path | None
    tls_key: Path | None
    tls_client_ca: Path | None
    token_file: Path | None
    allow_unauthenticated: bool
    log_level: str
