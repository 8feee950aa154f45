"""A whole job: list the inputs, score those that are not yet scored, and publish the output."""

import os
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from ncg_sdk.bundle import Bundle
from ncg_sdk.errors import DataError, NcgError, first_line
from ncg_sdk.interventions import Do, check_do
from ncg_sdk.names import listing
from ncg_sdk.onnx_runtime import Precision, RuntimeFactory, onnx_runtime
from ncg_sdk.options import DEFAULT_TOP, Options, Query
from ncg_sdk.progress import SILENT, Progress
from ncg_sdk.scoring.backlog import Backlog
from ncg_sdk.scoring.cores import default_workers
from ncg_sdk.scoring.errors import WorkerError
from ncg_sdk.scoring.formats import format_of
from ncg_sdk.scoring.journal import Journal, open_journal
from ncg_sdk.scoring.scorer import Event, Job, Ready
from ncg_sdk.scoring.sources import Sources
from ncg_sdk.scoring.workers import score_here, score_in_workers
from ncg_sdk.sessions import Device

PathLike = str | os.PathLike[str]

_LAYOUT = 1  # Raise it when the columns or the chunks change, so that no job resumes across the change.


class Summary(NamedTuple):
    """Of the output's `rows`, some `failed`, and some were `resumed` from an earlier run."""

    rows: int
    failed: int
    resumed: int


def score(
    source: PathLike | Iterable[PathLike],
    bundle: PathLike,
    output: PathLike,
    *,
    do: Do | None = None,
    top: int = DEFAULT_TOP,
    confidence: float | None = None,
    askable: Sequence[str] | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    ray: str | None = None,
    device: Device = "auto",
    precision: Precision = "auto",
    runtime: RuntimeFactory = onnx_runtime,
    progress: Progress = SILENT,
) -> Summary:
    """Write a row to `output` for each image in folders, patterns, tar shards or manifests.

    The same call resumes a job that was stopped. `overwrite` allows replacing the output, and dropping unfinished
    work that cannot be resumed. `ray` is "local" or a cluster's address. `workers` are spawned, so a script that
    may use several needs the usual `if __name__ == "__main__"` guard.
    """
    if workers is not None and workers < 1:
        raise NcgError(f"workers must be a whole number from 1 up, but it is {workers!r}.")
    output = Path(output)
    names = [os.fspath(each) for each in ([source] if isinstance(source, str | os.PathLike) else source)]
    sources = Sources(names)
    opened, options = Bundle.open(bundle), Options.of(top=top, confidence=confidence, askable=askable)
    query = Query.of(opened.graph, do, options)
    job = Job(
        opened.path.absolute(),
        opened.manifest.id,
        device,
        precision,
        runtime,
        check_do(do),
        {"top": options.top, "confidence": options.confidence, "askable": options.askable, "trace": "none"},
        format_of(output, min(top, len(opened.graph.labels))),
    )
    with open_journal(output, overwrite) as journal:
        survey = sources.survey(output)
        for note in survey.notes:
            progress.note(note)
        journal.begin(
            {
                "the version of ncg": _LAYOUT,
                "the bundle": job.bundle_id,
                "the interventions": repr(query.statements),
                "the options": repr([job.options, precision]),
                "the inputs": survey.digest,
            }
        )
        backlog, (resumed, _) = Backlog.after(journal, sources), journal.totals()
        if resumed:
            progress.note(f"Resuming after {resumed:,} rows.")
        events = _start(job, backlog, survey.images - resumed, workers, ray, progress)
        _record(events, journal, survey.images if survey.exact else None, progress)
        if not journal.totals()[0]:
            raise DataError(f"There are no images in {listing(names)}. Check what the shards hold.")
        journal.publish(job.format)
        return Summary(*journal.totals(), resumed)


def _start(
    job: Job, backlog: Backlog, images: int, workers: int | None, ray: str | None, progress: Progress
) -> Generator[Event]:
    if ray:
        try:
            from ncg_sdk.scoring.cluster import score_on_ray
        except ImportError as error:
            advice = "Install the `ray` extra: pip install '.[ray]' in a checkout."
            raise WorkerError(f"Cannot load Ray Data: {first_line(error)}. {advice}") from None
        return score_on_ray(job, backlog, ray, workers)
    workers = workers or default_workers(images, job.device)
    if workers == 1:
        return score_here(job, backlog)
    progress.note(f"Starting {workers} workers.")
    return score_in_workers(job, backlog, workers)


def _record(events: Generator[Event], journal: Journal, total: int | None, progress: Progress) -> None:
    announced = set()
    with closing(events), progress.count("Scoring", total, journal.totals()[0]) as advance:
        for event in events:
            if not isinstance(event, Ready):
                journal.record(event)
                advance(event.rows)
            elif event not in announced:
                announced.add(event)
                progress.note(f"Running {event.description}.")
