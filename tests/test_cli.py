import http.server
import json
import shutil
import subprocess
import sys
import threading

import pytest

from helpers import COLOURS, ncg, paint


@pytest.fixture
def here(tmp_path, colour_bundle):
    """A working folder with a bundle at the default place, and a photo."""
    shutil.copytree(colour_bundle, tmp_path / "out")
    (tmp_path / "navy.jpg").write_bytes(paint(COLOURS["Cool/Blue/navy"], seed=99))
    (tmp_path / "page.jpg").write_text("<html></html>")
    return tmp_path


def assert_one_clear_line(result, *words):
    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    (line,) = [line for line in result.stderr.splitlines() if not line.endswith(" s)")]  # Less the progress.
    assert all(word in line for word in ("Error: ", *words)), line


def test_predict_shows_the_answer_and_what_the_intervention_changed(here):
    result = ncg("predict", "navy.jpg", "--do", "navy=0", "--do", "blue=1", cwd=here)
    assert (result.returncode, result.stderr) == (0, "")
    assert "100%  sky blue" in result.stdout
    for words in ("the answer was navy", "own evidence", "Blue = 1", "fixed at +5.00", "cut from Cool", "->"):
        assert words in result.stdout


def test_a_bad_image_fails_alone(here):
    result = ncg("predict", "page.jpg", "navy.jpg", "gone.jpg", "--json", "--top", 2, cwd=here)
    bad, good, gone = map(json.loads, result.stdout.splitlines())
    assert result.returncode == 1
    assert (bad["image"], gone["image"]) == ("page.jpg", "gone.jpg")
    assert "not an image" in bad["error"]
    assert (good["image"], good["labels"][0]["id"], len(good["labels"])) == ("navy.jpg", "navy", 2)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["predict", "gone.jpg"], ["gone.jpg", "No such file"]),
        (["predict", "page.jpg"], ["page.jpg", "not an image"]),
        (["predict", "out"], ["out", "directory"]),
        (["predict", "navy.jpg", "--do", "yelow=1"], ["yelow", "Did you mean yellow"]),
        (["predict", "navy.jpg", "--do", "navy"], ["CONCEPT=VALUE"]),
        (["predict", "navy.jpg", "--do", "red=1", "--do", "blue=1"], ["red=1, blue=1"]),
        (["predict", "navy.jpg", "--bundle", "nowhere"], ["nowhere", "ncg train"]),
        (["predict", "navy.jpg", "--device", "cuda"], ["CUDA", "--device cpu"]),
        (["predict", "\x1b[2Jgone\n.jpg"], [r"\x1b[2Jgone\n.jpg"]),
    ],
)
def test_a_mistake_gets_one_line(here, arguments, words):
    assert_one_clear_line(ncg(*arguments, cwd=here, env={"CUDA_VISIBLE_DEVICES": ""}), *words)


def test_inspect_verifies_the_bundle(here):
    assert "6 labels" in ncg("inspect", cwd=here).stdout
    (here / "out" / "reasoner.onnx").write_bytes(b"")
    for arguments in (["inspect"], ["predict", "navy.jpg"]):
        assert_one_clear_line(ncg(*arguments, cwd=here), "reasoner.onnx", "damaged")


def test_a_failed_download_gets_one_line_and_keeps_the_bundle(here):
    class Refusing(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_error(403)

        do_GET = do_HEAD

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Refusing) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        empty = {"HF_HUB_CACHE": str(here / "hub"), "NCG_CACHE": str(here / "cache")}
        result = ncg("train", cwd=here, env={"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", **empty})
        hub.shutdown()
    assert_one_clear_line(result, "Cannot download", "resnet50", "connection")
    assert ncg("inspect", cwd=here).returncode == 0


def test_train_ends_with_accuracy_and_a_command_that_works(here, colour_data, tiny_encoder):
    result = ncg("train", "--data", colour_data, "--encoder", tiny_encoder, "--weights", "drl", cwd=here)
    assert "Fitting the graph" in result.stderr
    assert "held-out top-1" in result.stdout
    command = result.stdout.rpartition("Try: ncg ")[2].replace("IMAGE", "navy.jpg").split()
    assert ncg(*command, cwd=here).returncode == 0


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [(["--help"], {"numpy", "onnxruntime", "PIL"}), (["predict", "navy.jpg"], {"torch", "grpc", "onnx", "scipy"})],
)
def test_commands_import_only_what_they_need(here, arguments, unwanted):
    program = "from ncg_cli.main import main; main()"
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-c", program, *arguments],
        cwd=here,
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & unwanted
