"""The package, installed as users install it and run outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from helpers import COLOURS, ROOT, paint
from scoring_helpers import read_rows


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a fresh git repository."""
    copy = tmp_path_factory.mktemp("repository")
    shutil.copytree(ROOT, copy, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*", "out", "build", "*.egg-info"))
    for command in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "-m", "t"],
    ):
        run("git", *command, cwd=copy)
    return copy


def test_from_a_git_url_it_predicts_without_torch(repository, colour_bundle, tmp_path):
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "env")
    python, ncg = tmp_path / "env/bin/python", tmp_path / "env/bin/ncg"
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-compile", f"git+{repository.as_uri()}")
    (tmp_path / "green.jpg").write_bytes(paint(COLOURS["Cool/green"]))
    answer = run(ncg, "predict", "green.jpg", "--bundle", colour_bundle, "--do", "cool=1", "--json", cwd=tmp_path)
    assert json.loads(answer)["labels"][0]["id"] == "green"
    assert "grouse" in run(ncg, "graph", "show", "bird", cwd=tmp_path)
    assert run(python, "-c", "import ncg_sdk; print(ncg_sdk.connect.__name__)", cwd=tmp_path) == "connect\n"
    scoring = [ncg, "score", "green.jpg", "--bundle", colour_bundle, "--output", "scores.parquet"]
    refusal = subprocess.run([*scoring, "--ray"], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (refusal.returncode, refusal.stderr.count("\n")) == (1, 1)
    assert "`ray` extra" in refusal.stderr
    run(*scoring, cwd=tmp_path)
    assert read_rows(tmp_path / "scores.parquet")[0]["label"] == "green"
    refusal = subprocess.run([ncg, "train"], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (refusal.returncode, refusal.stderr.count("\n")) == (1, 1)
    assert "`train` extra" in refusal.stderr


def test_from_a_wheel_it_trains_the_default_bundle(repository, default_model, tmp_path):
    run(sys.executable, "-m", "build", "--outdir", tmp_path, repository)  # By way of the source distribution.
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
        names = set(wheel.namelist())
    assert {name.split("/")[0] for name in names if "dist-info" not in name} == {"ncg_sdk", "ncg_training", "ncg_cli"}
    for root in (repository, repository / "training", repository / "cli"):
        files = (path for path in root.glob("ncg_*/**/*.*") if path.suffix != ".pyc" and "egg-info" not in str(path))
        assert {path.relative_to(root).as_posix() for path in files} <= names

    program = "import ncg_training as t; print(t.__file__, t.train('out').files['graph.json'])"
    location, graph = run(sys.executable, "-c", program, cwd=tmp_path, env=os.environ | {"PYTHONPATH": "site"}).split()
    assert location.startswith(str(tmp_path))
    assert graph == default_model.bundle.manifest.files["graph.json"]
    assert (tmp_path / "out" / "encoder.int8.onnx").exists()
