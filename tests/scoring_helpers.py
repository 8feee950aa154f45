"""Reading a job's output, and making a job go wrong at a chosen moment."""

import csv
import json
import os
import signal
from contextlib import contextmanager
from functools import partial

import pytest

from ncg_sdk.onnx_runtime import onnx_runtime
from ncg_sdk.progress import Progress
from ncg_sdk.runtime import decode_each
from ncg_sdk.scoring import score


def read_rows(path):
    """Each row as a dict, without its empty cells."""
    if path.suffix == ".parquet":
        import pyarrow.parquet as pq

        rows = pq.read_table(path).to_pylist()
    else:
        with path.open(newline="", encoding="utf-8") as file:
            rows = list(csv.DictReader(file) if path.suffix == ".csv" else map(json.loads, file))
    return [{name: cell for name, cell in row.items() if cell not in (None, "")} for row in rows]


def assert_same_rows(rows, expected):
    """Equal but for rounding, which depends on an image's place in its batch."""
    assert len(rows) == len(expected)
    for row, other in zip(rows, expected, strict=True):
        for name in ("image", "label_id", "do", "bundle", "error"):
            assert row.get(name) == other.get(name)
        assert float(row.get("confidence", 0)) == pytest.approx(float(other.get("confidence", 0)), abs=1e-4)


class Notes(Progress):
    def __init__(self):
        self.text = ""

    def note(self, message):
        self.text += message + "\n"


class Calling(Notes):
    """Calls `action` each time that a chunk has been recorded."""

    def __init__(self, action):
        super().__init__()
        self.action = action

    @contextmanager
    def count(self, description, total, done=0):
        yield lambda more: self.action()


def score_one_chunk(*args, **options):
    def press_ctrl_c():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        score(*args, progress=Calling(press_ctrl_c), **options)


def die(*_, **__):
    os.kill(os.getpid(), signal.SIGKILL)


def dying_runtime(image, lives_lost, most):
    """Its process is killed on meeting `image`, the first `most` times. Each death leaves a file in `lives_lost`."""
    return partial(_dying_runtime, str(image), lives_lost, most)


def _dying_runtime(image, lives_lost, most, *args):
    def decode(images, preprocessing):
        if image in images and len(list(lives_lost.iterdir())) < most:
            (lives_lost / str(os.getpid())).touch()
            die()
        return decode_each(images, preprocessing)

    return onnx_runtime(*args)._replace(decoder=decode)
