"""Queueing, shedding and cancelling, with the encoder held still so that nothing depends on timing."""

import asyncio
import json
import queue
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from unittest import mock

import grpc
import psutil
import pytest
from cachetools import TTLCache

import ncg_sdk
from helpers import COLOURS, ROOT, paint
from ncg_sdk.errors import ConceptError, HandleError
from ncg_sdk.service import ncg_pb2 as pb
from ncg_sdk.service import servicer
from ncg_sdk.service.alarms import TICK
from ncg_sdk.service.ncg_pb2_grpc import ClassifierStub
from ncg_sdk.service.shedding import Shedder
from ncg_sdk.service.threads import CallThreads
from servers import PATIENCE, GatedServer, refusal, wait_until

PHOTO = paint((200, 20, 60), 300)
REQUEST = pb.PredictRequest(image=PHOTO)
NAMES = [place.rpartition("/")[2] for place in COLOURS]
QUEUE, HANDLES = 5, 8


@pytest.fixture(scope="module")
def server(colour_bundle, tmp_path_factory):
    limits = ["--queue", QUEUE, "--queue-mib", 1, "--handles", HANDLES]
    with GatedServer(colour_bundle, tmp_path_factory.mktemp("gate"), *limits) as server:
        yield server


def fill(server):
    calls = [server.stub.Predict.future(pb.PredictRequest(image=PHOTO, do={name: 1})) for name in NAMES[: QUEUE - 1]]
    server.holds(QUEUE)
    return calls


def test_a_lone_image_starts_at_once_and_those_behind_it_share_a_batch(server):
    batches = server.metric("ncg_batch_size_count")
    with server.stalled(REQUEST):
        calls = fill(server)
    assert [call.result().labels[0].name for call in calls] == NAMES[: QUEUE - 1]
    assert server.metric("ncg_batch_size_count") == batches + 2


def test_a_full_queue_sheds_images_and_still_answers_handles(server):
    handle = server.stub.Predict(REQUEST).handle
    shed = server.metric("ncg_calls_total", code="RESOURCE_EXHAUSTED")
    with server.stalled(REQUEST):
        calls = fill(server)
        assert refusal(server.stub.Predict, REQUEST)[0] == "RESOURCE_EXHAUSTED"
        assert refusal(server.stub.Intervene, pb.InterveneRequest(image=PHOTO))[0] == "RESOURCE_EXHAUSTED"
        again = server.stub.Intervene(pb.InterveneRequest(handle=handle, do={"navy": 1}), timeout=PATIENCE)
        assert again.labels[0].name == "navy"
    assert all(call.result().labels for call in calls)
    assert server.metric("ncg_calls_total", code="RESOURCE_EXHAUSTED") == shed + 2


def test_the_queue_is_bounded_in_bytes(server):
    heavy = pb.PredictRequest(image=PHOTO.ljust(600_000, b"\0"))
    with server.stalled(heavy) as first:
        assert refusal(server.stub.Predict, heavy)[0] == "RESOURCE_EXHAUSTED"
        light = server.stub.Predict.future(REQUEST)
        server.holds(2)
    assert first.result().labels == light.result().labels
    assert server.stub.Predict(pb.PredictRequest(image=PHOTO.ljust(2**21, b"\0"))).labels, "alone, any size fits"


def test_cancelled_and_expired_requests_never_reach_the_encoder(server):
    encoded = server.metric("ncg_batch_size_sum")

    async def abandon():
        async with ncg_sdk.connect_async(server.address) as client:
            task = asyncio.create_task(client.predict(PHOTO))
            await asyncio.to_thread(server.holds, 2)
            task.cancel()
            await asyncio.to_thread(server.holds, 1)

    with server.stalled(REQUEST):
        asyncio.run(abandon())
        with ncg_sdk.connect(server.address, timeout=0.3) as client, pytest.raises(ncg_sdk.DeadlineError):
            client.predict(PHOTO)
        stream = server.stub.PredictStream(iter([REQUEST] * 3))
        wait_until(lambda: server.metric("ncg_queue", of="streams") and server.metric("ncg_queue", of="images") == 2)
        stream.cancel()
        server.holds(1)
    server.stub.Predict(REQUEST)  # Whatever was still queued would have gone first.
    assert server.metric("ncg_batch_size_sum") == encoded + 2


def test_a_client_waits_out_a_full_queue_unless_told_not_to(server):
    with ncg_sdk.connect(server.address) as patient, ThreadPoolExecutor() as pool:
        with server.stalled(REQUEST):
            calls = fill(server)
            with ncg_sdk.connect(server.address, wait_if_busy=False) as hasty, pytest.raises(ncg_sdk.BusyError):
                hasty.predict(PHOTO)
            shed = server.metric("ncg_calls_total", code="RESOURCE_EXHAUSTED")
            waiting = pool.submit(patient.predict, PHOTO, {"navy": 1})
            wait_until(lambda: server.metric("ncg_calls_total", code="RESOURCE_EXHAUSTED") > shed + 1)
        assert waiting.result().labels[0].name == "navy"
    assert all(call.result().labels for call in calls)


def test_grpcs_own_retries_repeat_a_failed_call(server):
    backoff = {"initialBackoff": "0.01s", "maxBackoff": "0.01s", "backoffMultiplier": 1}
    policy = {"maxAttempts": 3, "retryableStatusCodes": ["INVALID_ARGUMENT"], **backoff}
    config = json.dumps({"methodConfig": [{"name": [{}], "retryPolicy": policy}]})
    before = server.metric("ncg_calls_total", code="INVALID_ARGUMENT")
    with grpc.insecure_channel(server.address, [("grpc.service_config", config)]) as channel:
        assert refusal(ClassifierStub(channel).Predict, pb.PredictRequest(image=b"junk"))[0] == "INVALID_ARGUMENT"
    assert server.metric("ncg_calls_total", code="INVALID_ARGUMENT") == before + 3


def test_a_stream_slows_down_where_a_call_is_refused(server):
    requests = [pb.PredictRequest(image=PHOTO, do={name: 1}) for name in NAMES * 5]
    with server.stalled(REQUEST):
        calls = fill(server)
        results = server.stub.PredictStream(iter(requests), timeout=PATIENCE)
        wait_until(lambda: server.metric("ncg_queue", of="streams"))
    assert [result.prediction.labels[0].name for result in results] == NAMES * 5
    assert all(call.result().labels for call in calls)


def test_the_least_recently_used_handle_is_crowded_out(server):
    used, unused, *_ = [server.stub.Predict(REQUEST).handle for _ in range(HANDLES)]
    server.stub.Intervene(pb.InterveneRequest(handle=used))
    server.stub.Predict(REQUEST)
    assert refusal(server.stub.Intervene, pb.InterveneRequest(handle=unused))[0] == "NOT_FOUND"
    assert server.stub.Intervene(pb.InterveneRequest(handle=used)).labels
    assert server.metric("ncg_handles") == HANDLES


def test_a_handle_lasts_from_its_last_use_even_if_that_failed(colour_model, monkeypatch):
    clock, call = mock.Mock(return_value=0), mock.Mock()
    monkeypatch.setattr(servicer, "TTLCache", partial(TTLCache, timer=clock))
    service = servicer.Servicer(colour_model, mock.Mock(queue=1, queue_mib=1, handles=1))
    handle = service.answer(REQUEST, call).handle

    def intervene(minute, name):
        clock.return_value = 60 * minute
        return service.answer(pb.InterveneRequest(handle=handle, do={name: 1}), call)

    with pytest.raises(ConceptError):
        intervene(14, "nayv")
    assert intervene(28, "navy").labels[0].name == "navy"
    with pytest.raises(HandleError):
        intervene(44, "navy")


def test_a_fault_is_internal_and_logged_and_the_server_goes_on(server):
    with server.broken():
        code, message = refusal(server.stub.Predict, REQUEST)
    assert (code, "broken" in message) == ("INTERNAL", False)
    assert "The encoder is broken." in server.events("fault")[0]["traceback"]
    assert server.stub.Predict(REQUEST).labels


@pytest.mark.parametrize(("start", "do"), [(b"", {}), (PHOTO, {"no such concept": 1})], ids=["image", "name"])
def test_the_images_of_failed_requests_do_not_pile_up(server, start, do):
    process, bad = psutil.Process(server.process.pid), pb.PredictRequest(image=start + b"x" * 2**23, do=do)
    memory = []
    for _ in range(30):
        refusal(server.stub.Predict, bad)
        memory.append(process.memory_info().rss)
    assert max(memory) - memory[2] < 12 * len(bad.image)


@pytest.mark.parametrize("kind", ["batch", "stream", "fault"])
def test_the_images_of_calls_that_expire_or_meet_a_fault_do_not_pile_up(server, kind):
    process, heavy = psutil.Process(server.process.pid), pb.PredictRequest(image=PHOTO + b"x" * 2**23)

    def expire(call):
        with pytest.raises(grpc.RpcError, match="DEADLINE_EXCEEDED"):
            call()

    calls = {
        "batch": lambda: expire(
            lambda: server.stub.PredictBatch(pb.PredictBatchRequest(requests=[REQUEST, heavy]), timeout=0.15)
        ),
        "stream": lambda: expire(lambda: next(server.stub.PredictStream(iter([heavy]), timeout=0.15))),
        "fault": lambda: refusal(server.stub.Predict, heavy),
    }
    memory = []
    with server.broken() if kind == "fault" else server.stalled(REQUEST):
        for _ in range(20):
            calls[kind]()
            memory.append(process.memory_info().rss)
    assert memory[-1] - memory[2] < 12 * len(heavy.image)


def test_stalled_uploads_hold_up_only_their_method_and_then_expire(colour_bundle, tmp_path):
    with GatedServer(colour_bundle, tmp_path, TRANSFER_SECONDS="3") as server:
        unsent = queue.SimpleQueue()
        predict = server.channel.stream_unary("/ncg.v1.Classifier/Predict")
        stalled = [predict.future(iter(unsent.get, None), timeout=PATIENCE) for _ in range(16)]
        wait_until(lambda: server.metric("ncg_queue", of="Predict calls") == len(stalled) or stalled[0].done())
        assert server.stub.Intervene(pb.InterveneRequest(image=PHOTO), timeout=PATIENCE).labels
        assert server.stub.Predict(REQUEST, timeout=PATIENCE).labels
        assert {(call.code().name, "to arrive" in call.details()) for call in stalled} == {("DEADLINE_EXCEEDED", True)}
        wait_until(lambda: server.metric("ncg_calls_total", code="DEADLINE_EXCEEDED") == len(stalled))
        for _ in stalled:
            unsent.put(None)


def test_a_flood_is_refused_unread_and_every_caller_hears(server):
    server.holds(0)
    with server.stalled(REQUEST):
        calls = fill(server)
        received = server.metric("ncg_stage_seconds_count", stage="receive")
        threads = psutil.Process(server.process.pid).num_threads
        before = threads()
        flood = [server.stub.Predict.future(REQUEST, timeout=PATIENCE) for _ in range(500)]
        assert {(call.code().name, *call.trailing_metadata()) for call in flood} == {
            ("RESOURCE_EXHAUSTED", ("ncg-error", "BusyError"))
        }
        assert server.metric("ncg_stage_seconds_count", stage="receive") == received
        assert threads() < before + len(flood) / 5
    assert all(call.result().labels for call in calls)


def test_when_no_thread_can_be_started_a_call_waits_for_a_busy_one(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    turn, served = threading.Event(), threading.Event()
    with CallThreads(8) as threads:
        threads.submit(turn.wait, PATIENCE)
        with monkeypatch.context() as patch:
            patch.setattr(threading.Thread, "start", refuse)
            threads.submit(served.set)
        turn.set()
        assert served.wait(PATIENCE)


def test_every_stage_is_timed(server):
    def counts():
        stages = ("receive", "queue", "decode", "encode", "reason")
        return [server.metric("ncg_stage_seconds_count", stage=stage) for stage in stages]

    server.holds(0)
    before = counts()
    server.stub.Predict(REQUEST)
    assert counts() == [count + 1 for count in before]


def test_a_short_soak(colour_bundle):
    soak = [sys.executable, ROOT / "benchmarks" / "soak.py", "--bundle", colour_bundle, "--requests", "500"]
    run = subprocess.run(soak, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout + run.stderr


def test_refusals_take_turns_even_if_each_ends_before_the_next_begins():
    shedder = Shedder()
    pauses = [shedder.next_pause(now=50 + call / 1000) for call in range(1000)]
    assert pauses[:25] == [0] * 25
    assert pauses[-1] == pytest.approx(max(pauses)) == 2 - TICK
    assert shedder.next_pause(now=51, time_left=1) == 0.5 - TICK
    assert shedder.next_pause(now=60) == 0
