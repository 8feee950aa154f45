"""`ncg score`: what it writes, and what it refuses to write."""

import csv
import os
import subprocess
import sys

import pytest

from helpers import COLOURS, ncg, paint
from ncg_sdk import ConceptError
from ncg_sdk.scoring import OutputError, WorkerError, cores, score
from scoring_helpers import Calling, read_rows

GREEN = paint(COLOURS["Cool/green"])


@pytest.fixture(autouse=True)
def _in_a_folder_of_photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos/green.jpg").write_bytes(GREEN)
    (tmp_path / "photos/page.jpg").write_text("<html>")


@pytest.mark.parametrize("suffix", [".parquet", ".csv", ".jsonl"])
def test_rows_say_what_predict_says(colour_bundle, colour_model, colour_data, tmp_path, suffix):
    output, do = tmp_path / f"new/scores{suffix}", {"crimson": 0, "cool": 0.3}
    assert score(colour_data, colour_bundle, output, do=do, top=3, confidence=0.999) == (72, 0, 0)
    rows = read_rows(output)
    assert [row["image"] for row in rows] == sorted(map(str, colour_data.rglob("*.jpg")))
    for row in rows:
        expected = colour_model.predict(row["image"], do, top=3, confidence=0.999)
        best, *others = expected.labels
        assert (row["label_id"], row["label"], row["bundle"]) == (best.id, best.name, expected.bundle)
        assert float(row["confidence"]) == pytest.approx(best.probability, abs=1e-4)
        ranked = [row["label_2"], row["label_3"]] if suffix == ".csv" else [each["name"] for each in row["labels"][1:]]
        assert ranked == [label.name for label in others]
        assert row.get("question_id") == next((question.id for question in expected.questions), None)
        assert row.get("backed_off") == expected.backed_off.name
        assert row.get("warning", "").startswith("The image speaks") == bool(expected.warnings)
        assert row["do"] == "Cool=0.3; crimson=0"
    assert any("question" in row for row in rows)
    assert list(output.parent.iterdir()) == [output]


def test_the_command_reports_and_exits_by_outcome(colour_bundle, tmp_path):
    command = ("--bundle", colour_bundle, "--output", "scores.csv")
    done = ncg("score", "photos", *command, "--do", "warm=1")
    assert (done.returncode, done.stdout) == (0, "")
    assert "Running onnxruntime" in done.stderr
    assert "Wrote 2 rows to scores.csv. 1 failed" in done.stderr
    good, bad = read_rows(tmp_path / "scores.csv")
    assert (good["image"], good["do"]) == ("photos/green.jpg", "Warm=1")
    assert bad["error"].startswith("Cannot read photos/page.jpg: it is not an image")

    refused = ncg("score", "photos", *command)
    assert (refused.returncode, refused.stderr.count("\n")) == (1, 1)
    assert "--overwrite" in refused.stderr
    assert read_rows(tmp_path / "scores.csv") == [good, bad]

    assert ncg("score", "photos", *command, "--overwrite", "--strict").returncode == 3
    assert read_rows(tmp_path / "scores.csv")[0]["label"] == "green"
    assert ncg("score", "photos/page.jpg", *command, "--overwrite").returncode == 3


def test_text_in_a_csv_cannot_become_a_formula(colour_bundle, tmp_path):
    names = ["+1.jpg", "-1.jpg", "=SUM(1).jpg", "@a.jpg", " =a.jpg", "a;=b.jpg", "a-b=c.jpg"]
    for name in names:
        (tmp_path / name).write_bytes(GREEN)
    score(names, colour_bundle, "scores.csv")
    with (tmp_path / "scores.csv").open(newline="") as file:
        written = [row[0] for row in csv.reader(file)][1:]
    assert written == ["'+1.jpg", "'-1.jpg", "'=SUM(1).jpg", "'@a.jpg", "' =a.jpg", "a;'=b.jpg", "a-b=c.jpg"]


@pytest.mark.parametrize("suffix", [".parquet", ".csv", ".jsonl"])
def test_any_file_name_can_be_written(colour_bundle, tmp_path, suffix):
    names = [os.fsdecode(b"caf\xe9.jpg"), '梨, "two"\nlines.jpg', os.fsdecode(b"empty\xff.jpg")]
    for name, content in zip(names, [GREEN, GREEN, b""], strict=True):
        (tmp_path / name).write_bytes(content)
    score(names, colour_bundle, f"scores{suffix}")
    latin, chinese, empty = read_rows(tmp_path / f"scores{suffix}")
    assert (latin["image"], latin["label"], chinese["image"]) == (r"caf\xe9.jpg", "green", names[1])
    assert empty["error"].startswith(r"Cannot read empty\xff.jpg: it is empty")


def test_a_mistake_is_refused_before_anything_is_written(colour_bundle, tmp_path):
    (tmp_path / "list.csv").write_text("image\nphotos/green.jpg\n")
    (tmp_path / "folder.csv").mkdir()
    before = sorted(tmp_path.iterdir())
    with pytest.raises(ConceptError, match="Did you mean green"):
        score("photos", colour_bundle, "scores.csv", do={"gren": 1})
    for output, cause in [
        ("scores.xlsx", r"\.parquet, \.csv or \.jsonl"),
        ("./list.csv", "one of the inputs"),
        ("folder.csv", "is a folder"),
        ("list.csv/scores.csv", "Not a directory"),
    ]:
        with pytest.raises(OutputError, match=cause):
            score("list.csv", colour_bundle, output, overwrite=True)
    for pattern in "l*.csv", "**/*.csv":
        with pytest.raises(OutputError, match="one of the inputs"):
            score(pattern, colour_bundle, "list.csv", overwrite=True)
    assert sorted(tmp_path.iterdir()) == before


def test_a_file_that_appears_during_the_run_is_kept_and_so_is_the_work(colour_bundle, tmp_path):
    output = tmp_path / "scores.csv"
    with pytest.raises(OutputError, match="exists"):
        score("photos", colour_bundle, output, progress=Calling(lambda: output.write_text("theirs")))
    assert output.read_text() == "theirs"
    assert score("photos", colour_bundle, output, overwrite=True).resumed == 2


def test_a_missing_extra_is_named(colour_bundle, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    monkeypatch.delitem(sys.modules, "ncg_sdk.scoring.cluster", raising=False)
    with pytest.raises(WorkerError, match="`ray` extra"):
        score("photos", colour_bundle, "scores.csv", ray="local")


def test_heavy_libraries_load_only_when_needed(colour_bundle):
    program = f"""
import sys
from ncg_cli.main import app
bundle = ["--bundle", {str(colour_bundle)!r}, "--device", "cpu"]
for command in ["--help"], ["predict", "photos/green.jpg", *bundle], ["score", "photos", "--output", "s.csv", *bundle]:
    app(command, standalone_mode=False)
sys.exit(" ".join({{"pyarrow", "ray", "torch"}} & set(sys.modules)) or None)
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr


def test_only_a_large_job_on_a_gpu_gets_several_workers(monkeypatch):
    monkeypatch.setattr(cores, "cpu_count", lambda: 8)
    monkeypatch.setattr(cores, "has_nvidia_gpu", lambda: True)
    for gibibytes, workers in [(4, 1), (24, 4), (80, 6)]:
        monkeypatch.setattr(cores, "gpu_memory", lambda size=gibibytes * 2**30: size)
        assert cores.default_workers(10**6, "auto") == workers
    assert cores.default_workers(100, "auto") == cores.default_workers(10**6, "cpu") == 1
    monkeypatch.setattr(cores, "has_nvidia_gpu", lambda: False)
    assert cores.default_workers(10**6, "auto") == 1


@pytest.mark.skipif(sys.platform != "linux", reason="needs CPU affinity")
def test_a_worker_sizes_its_threads_to_its_share_of_the_cores():
    allowed = os.sched_getaffinity(0)
    with cores.seeing_only(1):
        assert cores.cpu_count() == 1
    assert os.sched_getaffinity(0) == allowed
