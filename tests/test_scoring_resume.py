"""Jobs that are killed, that lose workers or that run out of disk lose no row and double none."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from helpers import COLOURS, paint
from ncg_sdk import DeviceError
from ncg_sdk.scoring import OutputError, WorkerError, score
from ncg_sdk.scoring.inputs import CHUNK_ROWS
from scoring_helpers import Calling, assert_same_rows, dying_runtime, read_rows, score_one_chunk
from servers import sibling_bundle

ROWS = 4 * CHUNK_ROWS + 5


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder, colours = tmp_path_factory.mktemp("photos"), list(COLOURS.values())
    for number in range(ROWS):
        (folder / f"{number:03}.jpg").write_bytes(paint(colours[number % 6], number) if number % 100 else b"")
    return folder


@pytest.fixture(scope="module")
def expected(photos, colour_bundle, tmp_path_factory):
    output = tmp_path_factory.mktemp("expected") / "scores.jsonl"
    assert score(photos, colour_bundle, output) == (ROWS, 3, 0)
    return read_rows(output)


@pytest.fixture
def lives_lost(tmp_path_factory):
    return tmp_path_factory.mktemp("lives")


def run_program(code, *paths):
    """In a process of its own, with the paths as `paths`."""
    prelude = (
        "import os, sys; from pathlib import Path; from scoring_helpers import *; paths = [*map(Path, sys.argv[1:])]"
    )
    return subprocess.run(
        [sys.executable, "-c", f"{prelude}\n{code}", *paths],
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parent)},
        capture_output=True,
        text=True,
        check=False,
        timeout=600,
    )


@pytest.mark.parametrize(
    ("suffix", "moment", "resumed"),
    [
        (".csv", "score(*paths, progress=Calling(die))", CHUNK_ROWS),
        (".jsonl", "score(*paths, workers=2, progress=Calling(die))", None),
        (".parquet", "os.fsync = die; score(*paths)", ROWS),
        (".csv", "import shutil; shutil.rmtree = die; score(*paths)", ROWS),
    ],
    ids=["scoring", "with workers", "writing the output", "clearing up"],
)
def test_a_killed_job_resumes(photos, colour_bundle, expected, tmp_path, suffix, moment, resumed):
    output = tmp_path / f"scores{suffix}"
    killed = run_program(moment, photos, colour_bundle, output)  # It returns only once the workers have gone too.
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    assert output.exists() == ("rmtree" in moment)
    summary = score(photos, colour_bundle, output)
    assert summary[:2] == (ROWS, 3)
    assert summary.resumed == resumed if resumed else 0 < summary.resumed <= CHUNK_ROWS
    assert_same_rows(read_rows(output), expected)
    assert list(tmp_path.iterdir()) == [output]


def test_a_changed_job_is_not_resumed(photos, colour_bundle, tmp_path):
    folder, output = shutil.copytree(photos, tmp_path / "photos"), tmp_path / "scores.csv"
    score_one_chunk(folder, colour_bundle, output)

    def refused(reason, bundle=colour_bundle, **options):
        with pytest.raises(OutputError, match=f"Cannot resume .*: {reason} changed"):
            score(folder, bundle, output, **options)

    refused("the bundle", sibling_bundle(colour_bundle, tmp_path / "other"))
    refused("the interventions", do={"cool": 1})
    refused("the options", top=2)
    refused("the options", precision="fp32")
    (folder / "new.jpg").touch()
    refused("the inputs")
    (folder / "new.jpg").unlink()
    (folder / "001.jpg").write_bytes(paint(COLOURS["Cool/green"]))
    refused("a file from .*000.jpg to .*063.jpg")
    assert score(folder, colour_bundle, output, overwrite=True) == (ROWS, 3, 0)
    assert read_rows(output)[1]["label"] == "green"


def test_a_second_run_on_one_output_is_refused(photos, colour_bundle, expected, tmp_path):
    paths, seconds = (photos, colour_bundle, tmp_path / "scores.csv"), []
    score(
        *paths,
        progress=Calling(lambda: seconds or seconds.append(run_program("score(*paths, overwrite=True)", *paths))),
    )
    assert "OutputError: Another run is writing" in seconds[0].stderr
    assert_same_rows(read_rows(paths[2]), expected)


def test_a_disk_that_fills_during_scoring_loses_nothing(photos, colour_bundle, expected, tmp_path):
    output = tmp_path / "scores.jsonl"
    limited = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (120_000, 120_000)); score(*paths)"
    assert "OutputError: Cannot write" in run_program(limited, photos, colour_bundle, output).stderr
    assert 0 < score(photos, colour_bundle, output).resumed < ROWS
    assert_same_rows(read_rows(output), expected)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("name", ["scores.csv", "scores.parquet"])
def test_a_disk_that_fills_at_the_end_keeps_the_old_output_and_the_work(photos, colour_bundle, tmp_path, name):
    output, draft = tmp_path / name, tmp_path / f"{name}.unfinished/draft"
    output.write_text("old")
    draft.parent.mkdir()
    draft.symlink_to("/dev/full")
    with pytest.raises(OutputError, match="No space left"):
        score(photos / "00?.jpg", colour_bundle, output, overwrite=True)
    assert output.read_text() == "old"
    assert score(photos / "00?.jpg", colour_bundle, output, overwrite=True) == (10, 1, 10)


def test_a_damaged_journal_is_named(photos, colour_bundle, tmp_path):
    score_one_chunk(photos, colour_bundle, tmp_path / "scores.csv")
    (tmp_path / "scores.csv.unfinished/journal.sqlite").write_text("not a database")
    with pytest.raises(OutputError, match=r"scores\.csv\.unfinished is damaged"):
        score(photos, colour_bundle, tmp_path / "scores.csv")


def test_a_worker_that_dies_is_replaced(photos, colour_bundle, expected, tmp_path, lives_lost):
    runtime = dying_runtime(photos / "130.jpg", lives_lost, most=1)
    score(photos, colour_bundle, tmp_path / "scores.csv", workers=2, runtime=runtime)
    assert len(list(lives_lost.iterdir())) == 1
    assert_same_rows(read_rows(tmp_path / "scores.csv"), expected)


def test_workers_that_keep_dying_stop_the_job(photos, colour_bundle, expected, tmp_path, lives_lost):
    runtime = dying_runtime(photos / "230.jpg", lives_lost, most=99)
    with pytest.raises(WorkerError, match=r"3 workers died on or soon after .*jpg, the last with exit code -9"):
        score(photos, colour_bundle, tmp_path / "scores.csv", workers=2, runtime=runtime)
    assert score(photos, colour_bundle, tmp_path / "scores.csv").resumed
    assert_same_rows(read_rows(tmp_path / "scores.csv"), expected)


def test_a_worker_passes_on_our_errors(photos, colour_bundle, tmp_path):
    with pytest.raises(DeviceError, match="no device 'tpu'"):
        score(photos, colour_bundle, tmp_path / "scores.csv", workers=2, device="tpu")


ON_RAY = """
import psutil
*job, lives_lost = paths
listening, commands = set(), set()

def look_at_the_cluster():
    for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
        try:
            commands.add(" ".join(process.cmdline()[:3]))
            listening.update(each.laddr.ip for each in process.net_connections() if each.status == "LISTEN")
        except psutil.Error:
            pass
    from ray._common.usage.usage_lib import usage_stats_enabled
    assert not usage_stats_enabled()

runtime = dying_runtime(job[0] / "130.jpg", lives_lost, most=1)
summary = score(*job, ray="local", workers=2, device="cpu", runtime=runtime, progress=Calling(look_at_the_cluster))
print(json.dumps([summary, [*listening], [*commands]]))
"""


def test_ray_resumes_a_job_and_survives_a_killed_actor(photos, colour_bundle, expected, tmp_path, lives_lost):
    output = tmp_path / "scores.parquet"
    score_one_chunk(photos, colour_bundle, output)
    result = run_program(ON_RAY, photos, colour_bundle, output, lives_lost)
    assert result.returncode == 0, result.stderr
    summary, listening, commands = json.loads(result.stdout.splitlines()[-1])
    assert summary == [ROWS, 3, CHUNK_ROWS]
    assert len(list(lives_lost.iterdir())) == 1
    assert_same_rows(read_rows(output), expected)
    assert {"127.0.0.1", "::ffff:127.0.0.1", "::1"} >= set(listening) != set()
    assert any("raylet" in command for command in commands)
    assert not any("dashboard.py" in command for command in commands)


def test_actors_share_a_clusters_gpus_or_else_its_cores():
    from ncg_sdk.scoring.cluster import plan_pool

    head, gpu_node = {"CPU": 4.0}, {"CPU": 16.0, "GPU": 2.0}
    assert plan_pool([head, gpu_node], "cpu", None)[:3] == (20, 1, 0)
    assert plan_pool([head, gpu_node], "cpu", 2)[:3] == (2, 4, 0)
    assert plan_pool([head], "auto", 99)[:3] == (4, 1, 0)
    assert plan_pool([head, gpu_node], "auto", 12)[:3] == (12, 1, 0.1666)
    with pytest.raises(DeviceError, match="no GPU"):
        plan_pool([head], "cuda", None)
