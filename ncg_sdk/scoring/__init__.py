"""Scoring many images into a file.

>>> from ncg_sdk.scoring import score
>>> score("photos/", bundle="out/", output="scores.parquet").rows
109
"""

from ncg_sdk.progress import Progress
from ncg_sdk.scoring.errors import OutputError, WorkerError
from ncg_sdk.scoring.run import Summary, score

__all__ = ["OutputError", "Progress", "Summary", "WorkerError", "score"]
