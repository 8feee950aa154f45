"""Several processes on one port."""

import signal
import subprocess
import sys

import psutil
import pytest

import ncg_sdk
from helpers import NCG, ncg, paint
from ncg_sdk.bundle import read_manifest
from servers import PATIENCE, Server, point, sibling_bundle, wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="--workers needs Linux")

PHOTO = paint((10, 10, 120), 400)


def worker_processes(server):
    return [psutil.Process(event["process"]) for event in server.events("ready")]


def test_workers_share_the_port_reload_and_drain(colour_bundle, colour_model, tmp_path):
    link, other = point(tmp_path / "live", colour_bundle), sibling_bundle(colour_bundle, tmp_path / "other")
    with Server(link, "--workers", 2) as server:
        with ncg_sdk.connect(server.address) as client:
            first = client.predict(PHOTO)
            assert client.intervene(first, {"Blue": 0}) == colour_model.predict(PHOTO, {"Blue": 0})
        second = ncg(
            "serve", "--bundle", link, "--workers", 2, "--port", server.address.split(":")[1], timeout=PATIENCE
        )
        assert "Cannot listen" in second.stderr

        point(link, other)
        server.process.send_signal(signal.SIGHUP)
        wait_until(lambda: len(server.events("reloaded")) == 2)
        for _ in range(24):  # Each connection goes to either worker.
            with ncg_sdk.connect(server.address) as client:
                assert client.predict(PHOTO).bundle == read_manifest(other).id
        assert all(server.metric("ncg_calls_total", worker, method="Predict") for worker in (0, 1))

        server.process.terminate()
        assert server.process.wait(PATIENCE) == 0
        assert len(server.events("stopped")) == 2


@pytest.mark.parametrize("victim", ["worker", "supervisor"])
def test_no_process_outlives_the_death_of_another(colour_bundle, victim):
    with Server(colour_bundle, "--workers", 2) as server:
        (worker_processes(server)[0] if victim == "worker" else server.process).kill()
        wait_until(lambda: len(server.events("stopped")) == (1 if victim == "worker" else 2))
        assert server.process.wait(PATIENCE) != 0


def test_a_worker_that_dies_while_starting_stops_the_server(colour_bundle):
    command = [NCG, "serve", "--bundle", colour_bundle, "--workers", "2", "--port", "0"]
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        workers = wait_until(lambda: [c for c in server.children() if "--multiprocessing-fork" in c.cmdline()])
        workers[0].kill()
        assert "A worker died" in server.communicate(timeout=PATIENCE)[1]


def test_a_bad_bundle_is_reported_once(tmp_path):
    result = ncg("serve", "--bundle", tmp_path / "none", "--workers", 2, "--port", 0, timeout=PATIENCE)
    assert result.returncode == 1
    assert result.stderr.count("There is no bundle") == 1
    assert "Traceback" not in result.stderr
