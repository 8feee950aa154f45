"""Starting, reloading, stopping and dying."""

import gc
import os
import queue
import signal
import socket
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

import ncg_sdk
from helpers import ROOT, ncg, paint
from ncg_sdk.bundle import REASONER, read_manifest
from ncg_sdk.onnx_runtime import onnx_runtime
from ncg_sdk.service import ncg_pb2 as pb
from ncg_sdk.service.served_model import ServedModel
from servers import PATIENCE, GatedServer, Server, point, refusal, sibling_bundle, wait_until

PHOTO = paint((10, 10, 120), 400)
REQUEST = pb.PredictRequest(image=PHOTO)


def test_the_port_opens_only_after_warm_up(colour_bundle, tmp_path):
    (tmp_path / "shut").touch()
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, ROOT / "tests/gated_ncg.py", "serve", "--bundle", colour_bundle, "--port", str(port)]
    with subprocess.Popen(command, env=os.environ | {"GATE": str(tmp_path)}, stdout=subprocess.PIPE) as process:
        try:
            wait_until((tmp_path / "reached").exists)
            socket.create_server(("127.0.0.1", port)).close()  # This would fail if the server had the port.
            (tmp_path / "shut").unlink()
            assert process.stdout.readline().decode().endswith(f" on 127.0.0.1:{port}\n")
        finally:
            process.kill()


@pytest.mark.parametrize("option", ["--port", "--metrics-port"])
def test_a_busy_port_fails_before_the_bundle_is_read(colour_server, option):
    port = colour_server.address.rpartition(":")[2]
    run = ncg("serve", "--bundle", "no-bundle", "--port", 0, option, port)
    assert run.returncode == 1
    assert run.stderr.startswith(f"Error: Cannot listen on {colour_server.address}: ")
    assert run.stderr.count("\n") == 1


def test_a_reload_fails_no_request_and_a_bad_bundle_changes_nothing(colour_bundle, tmp_path):
    new = sibling_bundle(colour_bundle, tmp_path / "new")
    bad = sibling_bundle(new, tmp_path / "bad")
    (bad / REASONER).write_bytes(b"cut short")
    live = point(tmp_path / "live", colour_bundle)
    with GatedServer(live, tmp_path) as server, ncg_sdk.connect(server.address) as client:
        first = client.predict(PHOTO)
        by_handle = pb.InterveneRequest(handle=first.memory.handle)
        point(live, bad)
        assert REASONER in server.reload("reload failed")["cause"]
        assert server.stub.Intervene(by_handle).bundle == client.predict(PHOTO).bundle == first.bundle

        point(live, new)
        with server.stalled(REQUEST) as running:
            queued = server.stub.Predict.future(REQUEST)
            server.holds(2)
            assert server.reload()["bundle"] == read_manifest(new).id != first.bundle
        assert running.result().bundle == queued.result().bundle == first.bundle
        assert refusal(server.stub.Intervene, by_handle)[0] == "NOT_FOUND"
        with ncg_sdk.load(new) as model:
            assert client.intervene(first, {"Warm": 1}) == model.predict(PHOTO, {"Warm": 1})


def test_a_swapped_model_is_freed_by_its_last_user_without_a_collection(colour_bundle):
    gc.disable()
    try:
        model = ServedModel.load(colour_bundle, "cpu", "auto", onnx_runtime)
        model.intervene(model.submit(PHOTO).result(), {"Warm": 1}, effects=True)
        encoder = weakref.ref(model.runtime.encoder)
        model.close()
        del model
        assert encoder() is None
    finally:
        gc.enable()


def test_sigterm_finishes_what_was_accepted(colour_bundle, tmp_path):
    # The grace is longer than the test waits: neither an open stream nor a health watch may hold the server.
    with GatedServer(colour_bundle, tmp_path, "--grace", 10 * PATIENCE) as server:
        watch = health_pb2_grpc.HealthStub(server.channel).Watch(health_pb2.HealthCheckRequest(), timeout=PATIENCE)
        assert next(watch).status == health_pb2.HealthCheckResponse.SERVING
        requests = queue.SimpleQueue()
        with server.stalled(REQUEST) as running:
            queued = server.stub.Predict.future(REQUEST)
            stream = server.stub.PredictStream(iter(requests.get, None))
            requests.put(REQUEST)
            server.holds(3)
            server.process.send_signal(signal.SIGTERM)
            assert next(watch).status == health_pb2.HealthCheckResponse.NOT_SERVING
        assert running.result().labels and queued.result().labels and next(stream).prediction.labels
        with pytest.raises(grpc.RpcError, match="UNAVAILABLE"):
            next(stream)
        requests.put(None)
        assert server.process.wait(PATIENCE) == 0


def test_health_watches_that_come_and_go_hold_up_neither_calls_nor_the_end(colour_bundle):
    with Server(colour_bundle, "--grace", "inf") as server, ThreadPoolExecutor(10) as pool:
        health = health_pb2_grpc.HealthStub(server.channel)

        def watch():
            statuses = health.Watch(health_pb2.HealthCheckRequest(), timeout=PATIENCE)
            assert next(statuses).status == health_pb2.HealthCheckResponse.SERVING
            return statuses

        assert all(pool.map(lambda _: watch().cancel(), range(200)))
        assert server.stub.Predict(REQUEST, timeout=PATIENCE).labels
        leaving = pool.map(lambda statuses: (next(statuses).status, statuses.cancel()), [watch() for _ in range(10)])
        server.process.send_signal(signal.SIGTERM)
        assert {status for status, _ in leaving} == {health_pb2.HealthCheckResponse.NOT_SERVING}
        assert server.process.wait(PATIENCE) == 0
        assert "Traceback" not in server.log


def test_no_request_is_lost_when_a_replica_is_killed(colour_bundle, colour_server, colour_model, tmp_path):
    facts = [{name: 1} for name in ("navy", "green", "yellow", "crimson") * 2]
    with (
        GatedServer(colour_bundle, tmp_path) as doomed,
        ncg_sdk.connect(f"{doomed.address},{colour_server.address}") as client,
        ThreadPoolExecutor(len(facts)) as pool,
    ):
        firsts = [client.predict(PHOTO), client.predict(PHOTO)]
        for first in firsts:
            client.intervene(first, {"Warm": 1})
        assert doomed.metric("ncg_calls_total", method="Intervene", code="OK") == 1, "a handle goes to its replica"
        with doomed.stalled(REQUEST):
            answers = pool.map(client.predict, [PHOTO] * len(facts), facts)
            doomed.holds(1 + len(facts) // 2)
            doomed.process.kill()
        assert [answer.labels[0].name for answer in answers] == [name for fact in facts for name in fact]
        expected = colour_model.predict(PHOTO, {"Warm": 1})
        assert [client.intervene(first, {"Warm": 1}) for first in firsts] == [expected, expected]
