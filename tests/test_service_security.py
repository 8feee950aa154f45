"""TLS, client certificates, tokens, and what is kept out of logs. Nothing here leaves loopback."""

import json
import os
import threading
from types import SimpleNamespace

import grpc
import pytest
import trustme
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

import ncg_sdk
from helpers import ncg, paint
from ncg_sdk import AccessError, Tls, UnavailableError
from ncg_sdk.service import ncg_pb2 as pb
from ncg_sdk.service import wire
from ncg_sdk.service.addresses import is_loopback
from servers import Server, refusal

PHOTO = paint((20, 160, 50), 500)
TOKEN = "open-sesame-4f9a"


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    folder, ours, theirs = tmp_path_factory.mktemp("pem"), trustme.CA(), trustme.CA()
    blobs = {"ca": ours.cert_pem, "other_ca": theirs.cert_pem}
    for name, authority in [("server", ours), ("client", ours), ("stranger", theirs)]:
        issued = authority.issue_cert("127.0.0.1")
        blobs |= {name: issued.cert_chain_pems[0], f"{name}_key": issued.private_key_pem}
    for name, blob in blobs.items():
        blob.write_to_path(folder / name)
    (folder / "token").write_text(f"{TOKEN}\n")
    (folder / "empty").touch()
    os.mkfifo(folder / "pipe")
    return SimpleNamespace(**{file.name: file for file in folder.iterdir()})


@pytest.fixture(scope="module")
def guarded(colour_bundle):
    with Server(colour_bundle, "--log-level", "debug", env={"NCG_TOKEN": TOKEN}) as server:
        yield server


def predict(server, **options):
    with ncg_sdk.connect(server.address, retries=0, **options) as client:
        return client.predict(PHOTO, {"navy": 1}).labels[0].name


def test_every_method_and_reflection_need_the_token_and_health_does_not(guarded):
    for method in wire.SERVICE.methods:
        call = guarded.channel.stream_unary(f"/{wire.SERVICE.full_name}/{method.name}")
        assert refusal(call, iter([b""]))[0] == "UNAUTHENTICATED"
    with pytest.raises(grpc.RpcError, match="UNAUTHENTICATED"):
        ProtoReflectionDescriptorDatabase(guarded.channel).get_services()
    assert health_pb2_grpc.HealthStub(guarded.channel).Check(health_pb2.HealthCheckRequest()).status == 1
    with pytest.raises(AccessError):
        predict(guarded, token=TOKEN[:-1])
    assert predict(guarded, token=TOKEN) == "navy"


def test_logs_are_json_and_hold_nothing_that_a_client_sent(guarded):
    with ncg_sdk.connect(guarded.address, token=TOKEN) as client:
        first = client.predict(PHOTO + b"private-pixels")
        with pytest.raises(ncg_sdk.ConceptError):
            client.intervene(first, {"private-name": 1})
    refusal(guarded.stub.Predict, pb.PredictRequest(), metadata=[("authorization", "Bearer private-guess")])
    events = [json.loads(line) for line in guarded.log.splitlines()]
    assert [event["code"] for event in events[-3:]] == ["OK", "INVALID_ARGUMENT", "UNAUTHENTICATED"]
    assert not [secret for secret in (TOKEN, "private", first.memory.handle) if secret in guarded.log]


def test_tls_with_a_token(colour_bundle, pem):
    options = ["--tls-cert", pem.server, "--tls-key", pem.server_key, "--token-file", pem.token]
    with Server(colour_bundle, *options) as server:
        assert predict(server, tls=Tls(pem.ca), token=TOKEN) == "navy"
        with pytest.raises(AccessError):
            predict(server, tls=Tls(pem.ca))
        for tls in (None, Tls(pem.other_ca)):
            with pytest.raises(UnavailableError):
                predict(server, tls=tls, token=TOKEN)


@pytest.mark.parametrize("workers", [1, 2])
def test_a_token_may_come_through_a_pipe(colour_bundle, tmp_path, workers):
    os.mkfifo(pipe := tmp_path / "token")
    threading.Thread(target=pipe.write_text, args=(TOKEN,), daemon=True).start()
    with Server(colour_bundle, "--token-file", pipe, "--workers", workers) as server:
        assert predict(server, token=TOKEN) == "navy"
        with pytest.raises(AccessError):
            predict(server)


def test_mutual_tls(colour_bundle, pem):
    options = ["--tls-cert", pem.server, "--tls-key", pem.server_key, "--tls-client-ca", pem.ca]
    with Server(colour_bundle, *options) as server:
        assert predict(server, tls=Tls(pem.ca, pem.client, pem.client_key)) == "navy"
        for tls in (Tls(pem.ca), Tls(pem.ca, pem.stranger, pem.stranger_key)):
            with pytest.raises(UnavailableError):
                predict(server, tls=tls)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--host 0.0.0.0", "--allow-unauthenticated"),
        ("--host 0.0.0.0 --tls-cert {server} --tls-key {server_key}", "--allow-unauthenticated"),
        ("--host 0.0.0.0 --token-file {empty}", "token is empty"),
        ("--host 0.0.0.0 --tls-client-ca {ca}", "Give both"),
        ("--tls-cert {server} --tls-key {client_key}", "a key that matches"),
        ("--tls-cert {server} --tls-key {pipe}", "it is a pipe"),
        # These pass the guard.
        ("--host 0.0.0.0 --token-file {token}", "no bundle"),
        ("--host 0.0.0.0 --allow-unauthenticated", "no bundle"),
    ],
)
def test_unsafe_or_broken_settings_are_refused(pem, options, words):
    """With port 0 and no bundle, nothing is bound even if a guard fails."""
    run = ncg("serve", "--bundle", "missing", "--port", 0, *(part.format(**vars(pem)) for part in options.split()))
    assert run.returncode == 1
    assert words in run.stderr.splitlines()[-1]
    assert "Traceback" not in run.stderr


def test_only_what_is_plainly_loopback_counts_as_it():
    hosts = ["127.0.0.1", "127.8.8.8", "::1", "LocalHost", "", "::", "0", "localhost.example", "127.0.0.1.example"]
    assert list(filter(is_loopback, hosts)) == hosts[:4]
