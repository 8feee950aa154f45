"""The Prometheus metrics. Every label's values are ours, never a client's."""

from prometheus_client import Counter, Gauge, Histogram, Info

_SECONDS = (0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30)

CALLS = Counter("ncg_calls", "Finished calls.", ["method", "code"])
CALL_SECONDS = Histogram("ncg_call_seconds", "Time to answer a call that succeeded.", ["method"], buckets=_SECONDS)
RESULTS = Counter("ncg_results", "Finished requests within batches and streams.", ["code"])
STAGE_SECONDS = Histogram("ncg_stage_seconds", "Time in each stage of the work.", ["stage"], buckets=_SECONDS)
BATCH_SIZE = Histogram("ncg_batch_size", "Images in each run of the encoder.", buckets=(1, 2, 4, 8, 16, 32, 64))
QUEUE = Gauge("ncg_queue", "Work that is accepted and unfinished.", ["of"])
QUEUE_BYTES = Gauge("ncg_queue_bytes", "The size of that work.", ["of"])
HANDLES = Gauge("ncg_handles", "Images whose features are remembered.")
RELOADS = Counter("ncg_reloads", "Attempts to swap the bundle.", ["outcome"])
BUNDLE = Info("ncg_bundle", "The bundle being served.")
