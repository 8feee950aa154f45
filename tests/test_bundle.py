import json
import shutil
import signal
import subprocess
import sys

import pytest

import ncg_sdk
from ncg_sdk import BundleError
from ncg_sdk.bundle import Bundle
from ncg_sdk.manifest import content_id
from ncg_training import publishing as publishing_module
from ncg_training.publishing import publishing


@pytest.fixture
def bundle(colour_bundle, tmp_path):
    return shutil.copytree(colour_bundle, tmp_path / "out")


def edit_manifest(bundle, reseal, **changes):
    manifest = json.loads((bundle / "manifest.json").read_text()) | changes
    (bundle / "manifest.json").write_text(json.dumps(manifest | ({"id": content_id(manifest)} if reseal else {})))


@pytest.mark.parametrize("damage", ["changed", "truncated", "missing"])
def test_damage_to_any_file_is_refused_by_name(bundle, damage):
    for path in sorted(bundle.iterdir()):
        content = path.read_bytes()
        if not content and damage != "missing":
            continue
        path.unlink()
        if damage != "missing":
            path.write_bytes(content[: len(content) // 2] if damage == "truncated" else b"\xff" + content[1:])
        with pytest.raises(BundleError, match=path.name):
            ncg_sdk.load(bundle)
        path.write_bytes(content)
    assert Bundle.open(bundle).graph.labels


def test_an_edited_manifest_is_refused(bundle):
    edit_manifest(bundle, reseal=False, preprocessing={"size": 160, "mode": "squash"})
    with pytest.raises(BundleError, match=r"manifest\.json has been changed"):
        Bundle.open(bundle)


def test_a_newer_format_is_refused(bundle):
    edit_manifest(bundle, reseal=True, format_version=2)
    with pytest.raises(BundleError, match=r"format version 2.*Upgrade"):
        Bundle.open(bundle)


def test_a_manifest_cannot_name_a_file_outside(bundle):
    edit_manifest(bundle, reseal=True, files={"../elsewhere": "0"})
    with pytest.raises(BundleError, match=r"manifest\.json is invalid"):
        Bundle.open(bundle)


@pytest.mark.parametrize("atomic_exchange", [True, False])
def test_a_bundle_is_replaced_and_nothing_is_left_beside_it(bundle, atomic_exchange, monkeypatch):
    if not atomic_exchange:
        monkeypatch.setattr(publishing_module, "_exchange", lambda *_: False)
    with publishing(bundle) as folder:
        (folder / "new").write_text("")
        assert Bundle.open(bundle)
    assert [path.name for path in bundle.parent.rglob("*")] == ["out", "new"]


def test_a_failed_run_leaves_the_previous_bundle(bundle):
    with pytest.raises(KeyboardInterrupt), publishing(bundle):
        raise KeyboardInterrupt
    assert Bundle.open(bundle)
    assert list(bundle.parent.iterdir()) == [bundle]


def test_a_killed_run_leaves_the_previous_bundle_and_the_next_cleans_up(bundle):
    program = (
        "import os, pathlib, sys; from ncg_training.publishing import publishing\n"
        "with publishing(pathlib.Path(sys.argv[1])) as folder:\n"
        "    (folder / 'half').write_text(''); os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", program, bundle], check=False).returncode == -signal.SIGKILL
    assert Bundle.open(bundle)
    with publishing(bundle) as folder:
        assert not list(folder.iterdir())
    assert list(bundle.parent.iterdir()) == [bundle]


def test_two_runs_cannot_write_one_bundle(bundle):
    with publishing(bundle) as folder:
        with pytest.raises(BundleError, match="Another run"), publishing(bundle):
            pass
        assert folder.is_dir()


@pytest.mark.parametrize("name", ["thesis.tex", "manifest.json"])
def test_a_folder_that_is_not_a_bundle_is_never_replaced(tmp_path, name):
    (tmp_path / name).write_text('{"name": "my web app"}')
    for destination in (tmp_path, tmp_path / name):
        with pytest.raises(BundleError, match="will not be replaced"), publishing(destination):
            pass
    assert list(tmp_path.iterdir()) == [tmp_path / name]


def test_a_file_put_in_a_bundle_is_not_lost_even_if_it_arrives_during_the_run(bundle):
    with pytest.raises(BundleError, match=r"would delete notes\.txt"), publishing(bundle):
        (bundle / "notes.txt").write_text("mine")
    assert (bundle / "notes.txt").read_text() == "mine"
