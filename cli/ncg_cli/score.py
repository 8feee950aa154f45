"""`ncg score`"""

from pathlib import Path
from typing import Annotated

import typer

from ncg_cli.options import (
    DEFAULT_BUNDLE,
    AskableOption,
    BundleOption,
    ConfidenceOption,
    DeviceOption,
    DoOption,
    PrecisionOption,
    RuntimeOption,
    TopOption,
    runtime_named,
)

ROWS_FAILED = 3


def score(
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="SOURCE...", help="A folder, a quoted pattern, tar shards, or a CSV or Parquet manifest."
        ),
    ],
    output: Annotated[Path, typer.Option(metavar="FILE", help="The results: .parquet, .csv or .jsonl.")],
    bundle: BundleOption = DEFAULT_BUNDLE,
    do: DoOption = None,
    top: TopOption = 5,
    confidence: ConfidenceOption = None,
    askable: AskableOption = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the output, and unfinished work that cannot be resumed.")
    ] = False,
    strict: Annotated[bool, typer.Option("--strict", help=f"Exit with {ROWS_FAILED} if any row failed.")] = False,
    workers: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Processes that score. Default: to suit the job and device.")
    ] = None,
    ray: Annotated[bool, typer.Option("--ray", help="Run on Ray Data, in a cluster started on this machine.")] = False,
    ray_address: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on Ray Data, in the cluster at this address.")
    ] = None,
    device: DeviceOption = "auto",
    precision: PrecisionOption = "auto",
    runtime: RuntimeOption = "auto",
) -> None:
    """Classify many images into a file, a row for each. The same command resumes a job that was stopped."""
    from ncg_cli.progress import TerminalProgress
    from ncg_sdk import scoring
    from ncg_sdk.interventions import parse_do

    with TerminalProgress() as progress:
        summary = scoring.score(
            sources,
            bundle,
            output,
            do=parse_do(do or ()),
            top=top,
            confidence=confidence,
            askable=askable or None,
            overwrite=overwrite,
            workers=workers,
            ray=ray_address or ("local" if ray else None),
            device=device,
            precision=precision,
            runtime=runtime_named(runtime, for_long=True),
            progress=progress,
        )
        failures = f" {summary.failed:,} failed: see the error column." if summary.failed else ""
        progress.note(f"Wrote {summary.rows:,} row{'s' * (summary.rows != 1)} to {output}.{failures}")
    if summary.failed and (strict or summary.failed == summary.rows):
        raise typer.Exit(ROWS_FAILED)
