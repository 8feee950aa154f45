"""`ncg serve`"""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from ncg_cli.options import DEFAULT_BUNDLE, BundleOption, DeviceOption, PrecisionOption, RuntimeOption, runtime_named


def _file(help: str) -> Any:
    return typer.Option(metavar="FILE", help=help)


def _port(help: str) -> Any:
    return typer.Option(metavar="P", min=0, max=65535, help=help)


def serve(
    bundle: BundleOption = DEFAULT_BUNDLE,
    host: Annotated[str, typer.Option(metavar="H", help="Any but a loopback needs authentication.")] = "127.0.0.1",
    port: Annotated[int, _port("0 takes a free port and prints it.")] = 50051,
    device: DeviceOption = "auto",
    precision: PrecisionOption = "auto",
    runtime: RuntimeOption = "auto",
    workers: Annotated[int, typer.Option(metavar="N", min=1, help="Processes that share the port.")] = 1,
    queue: Annotated[int, typer.Option(metavar="N", min=1, help="The most images in hand. More are refused.")] = 128,
    queue_mib: Annotated[int, typer.Option(metavar="N", min=1, help="The most that their files may total.")] = 256,
    handles: Annotated[int, typer.Option(metavar="N", min=1, help="How many images to remember.")] = 4096,
    grace: Annotated[float, typer.Option(metavar="S", min=0, help="Seconds to finish calls after SIGTERM.")] = 20,
    tls_cert: Annotated[Path | None, _file("The server's PEM certificate, which turns TLS on.")] = None,
    tls_key: Annotated[Path | None, _file("Its private key.")] = None,
    tls_client_ca: Annotated[Path | None, _file("Require client certificates from this authority.")] = None,
    token_file: Annotated[Path | None, _file("Require this bearer token. $NCG_TOKEN can hold it instead.")] = None,
    allow_unauthenticated: Annotated[
        bool, typer.Option("--allow-unauthenticated", help="Serve whoever can reach --host.")
    ] = False,
    metrics_port: Annotated[int | None, _port("Serve Prometheus metrics here, over plain HTTP.")] = None,
    log_level: Annotated[Literal["debug", "info", "warning"], typer.Option(help="debug logs every call.")] = "info",
) -> None:
    """Serve a bundle over gRPC. SIGHUP reloads it, and SIGTERM drains the server."""
    options: dict[str, Any] = locals() | {"runtime": runtime_named(runtime, for_long=True)}

    from ncg_sdk.service.settings import Settings
    from ncg_sdk.service.workers import serve

    serve(Settings(**options), lambda id, address: typer.echo(f"Serving bundle {id} on {address}"))
