"""The proto file, and what the server does for a client that knows nothing else."""

import dataclasses
import io
import queue
import subprocess
import sys

import grpc
import msgspec
import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase
from PIL import Image

import ncg_sdk
from helpers import COLOURS, ROOT, paint
from ncg_sdk.service import ncg_pb2 as pb
from ncg_sdk.service import wire
from ncg_sdk.service.limits import LIMITS, MAX_MESSAGE_BYTES
from servers import PATIENCE, refusal

PHOTOS = [paint(colour, 200) for colour in COLOURS.values()]
PHOTO = PHOTOS[0]
EFFECTS_BY_HANDLE = {"handle": "any", "options": {"effects": True}}


def blank(size, format="PNG"):
    file = io.BytesIO()
    Image.new("L", size).save(file, format)
    return file.getvalue()


def test_the_stubs_are_not_stale(colour_server, tmp_path):
    """Descriptors are compared, because the text of a stub depends on its generator's version."""
    protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{ROOT / 'proto'}", f"-o{tmp_path / 'set'}"]
    subprocess.run([*protoc, "ncg/v1/ncg.proto"], check=True)
    (source,) = FileDescriptorSet.FromString((tmp_path / "set").read_bytes()).file
    for message in source.message_type:
        for part in (message, *message.nested_type):
            for field in part.field:
                field.ClearField("json_name")  # Stubs leave out the default ones.
    assert source == FileDescriptorProto.FromString(pb.DESCRIPTOR.serialized_pb), "Run proto/generate.sh."
    assert vars(colour_server.stub).keys() == {method.name for method in source.service[0].method}


def assert_same_fields(struct, message, sdk_only=(), proto_only=()):
    fields = {field.name: field.type for field in struct.fields if field.name not in sdk_only}
    assert fields.keys() == set(message.fields_by_name) - set(proto_only), message.name
    for name, kind in fields.items():
        field, *choices = message.fields_by_name[name], *getattr(kind, "types", [kind])
        if any(isinstance(choice, msgspec.inspect.NoneType) for choice in choices):
            assert field.has_presence, f"{field.full_name} cannot carry None"
        if isinstance(inner := getattr(choices[0], "item_type", choices[0]), msgspec.inspect.StructType):
            assert_same_fields(inner, field.message_type)


def test_the_proto_has_the_fields_of_predictions_options_and_concepts():
    prediction, options, concept = msgspec.inspect.multi_type_info(
        [ncg_sdk.Prediction, ncg_sdk.Options, ncg_sdk.Concept]
    )
    assert_same_fields(prediction, pb.Prediction.DESCRIPTOR, wire.LOCAL_FIELDS, ["handle"])
    assert_same_fields(options, pb.Options.DESCRIPTOR)
    assert_same_fields(concept, pb.Concept.DESCRIPTOR)


@pytest.mark.parametrize(("unfamiliar", "familiarity"), [(None, None), (False, 0.5), (True, 0.0)])
def test_false_and_zero_are_not_taken_for_none(colour_model, unfamiliar, familiarity):
    sent = dataclasses.replace(colour_model.predict(PHOTO), unfamiliar=unfamiliar, familiarity=familiarity)
    assert wire.unpack(pb.Prediction.FromString(wire.pack(sent, "").SerializeToString()), None, None) == sent


def test_a_bare_request_gets_the_defaults(colour_server, colour_model):
    reply = colour_server.stub.Predict(pb.PredictRequest(image=PHOTO))
    assert wire.unpack(reply, None, None) == colour_model.predict(PHOTO)


def test_a_handle_holds_the_plain_reasoning_only_from_its_first_use(colour_server):
    def runs_for(call, request):
        before = colour_server.metric("ncg_stage_seconds_count", stage="reason")
        call(request)
        return colour_server.metric("ncg_stage_seconds_count", stage="reason") - before

    told = {"handle": colour_server.stub.Predict(pb.PredictRequest(image=PHOTO)).handle, "do": {"Cool": 1}}
    assert runs_for(colour_server.stub.InterveneBatch, pb.InterveneBatchRequest(requests=[told] * 3)) == 1 + 3
    assert runs_for(colour_server.stub.Intervene, pb.InterveneRequest(**told)) == 1


def test_intervene_takes_an_image_or_a_handle(colour_server, colour_model):
    by_image = colour_server.stub.Intervene(pb.InterveneRequest(image=PHOTO, do={"Cool": 1}))
    assert colour_server.stub.Intervene(pb.InterveneRequest(handle=by_image.handle, do={"Cool": 1})) == by_image
    assert wire.unpack(by_image, None, None) == colour_model.predict(PHOTO, {"Cool": 1})
    assert colour_server.stub.Predict(pb.PredictRequest(image=PHOTO)).handle != by_image.handle


def test_in_a_batch_each_request_fails_alone(colour_server):
    def outcomes(reply):
        return [(r.error.kind and (r.error.code, r.error.kind)) or r.prediction.labels[0].name for r in reply.results]

    requests = [{"image": PHOTO, "do": {"navy": 1}}, {"image": b"junk"}, {"image": PHOTO, "do": {"gren": 1}}]
    first = colour_server.stub.PredictBatch(pb.PredictBatchRequest(requests=requests))
    assert outcomes(first) == ["navy", (3, "ImageError"), (3, "ConceptError")]
    handle = first.results[0].prediction.handle
    requests = [{"handle": "lost"}, {"handle": handle, "do": {"green": 1}}, {"image": PHOTO, "do": {"yellow": 1}}]
    again = colour_server.stub.InterveneBatch(pb.InterveneBatchRequest(requests=requests))
    assert outcomes(again) == [(5, "HandleError"), "green", "yellow"]


def test_a_stream_answers_each_request_without_waiting_for_the_next(colour_server):
    requests = queue.SimpleQueue()
    results = colour_server.stub.PredictStream(iter(requests.get, None), timeout=PATIENCE)
    requests.put(pb.PredictRequest(image=b"junk"))
    assert next(results).error.kind == "ImageError"
    requests.put(pb.PredictRequest(image=PHOTO, do={"navy": 1}))
    assert next(results).prediction.labels[0].name == "navy"
    requests.put(None)
    assert list(results) == []


def test_describe_gives_the_bundle_and_its_graph(colour_server, colour_model):
    description = colour_server.stub.Describe(pb.DescribeRequest())
    concepts = msgspec.convert(wire.plain(description)["concepts"], tuple[ncg_sdk.Concept, ...])
    assert (concepts, tuple(description.labels)) == (colour_model.graph.concepts, colour_model.graph.labels)
    assert (description.bundle, description.limits) == (colour_model.bundle.manifest.id, LIMITS)


def test_health_and_reflection(colour_server):
    check = health_pb2_grpc.HealthStub(colour_server.channel).Check
    for service in ("", "ncg.v1.Classifier"):
        assert check(health_pb2.HealthCheckRequest(service=service)).status == health_pb2.HealthCheckResponse.SERVING
    reflected = ProtoReflectionDescriptorDatabase(colour_server.channel)
    assert "ncg.v1.Classifier" in reflected.get_services()
    assert reflected.FindFileContainingSymbol("ncg.v1.Classifier").name == "ncg/v1/ncg.proto"


@pytest.mark.parametrize(
    ("method", "fields", "code", "words"),
    [
        ("Predict", {}, "INVALID_ARGUMENT", "empty"),
        ("Predict", {"image": blank((1, 201))}, "INVALID_ARGUMENT", "200 times as long"),
        ("Predict", {"image": PHOTO, "do": {"Cool": float("nan")}}, "INVALID_ARGUMENT", "not a value"),
        ("Predict", {"image": PHOTO, "do": {"绿" * 1024: 2}}, "INVALID_ARGUMENT", "not a value"),
        ("Predict", {"image": PHOTO, "do": {"x" * 1025: 1}}, "INVALID_ARGUMENT", "1024 characters"),
        ("Predict", {"image": PHOTO, "do": dict.fromkeys(map(str, range(4097)), 1)}, "INVALID_ARGUMENT", "most 4096"),
        ("Predict", {"image": PHOTO, "options": {"concepts": ["Red"] * 4097}}, "INVALID_ARGUMENT", "most 4096"),
        ("Predict", {"image": PHOTO, "options": {"top": 0}}, "INVALID_ARGUMENT", "top must be"),
        ("PredictBatch", {"requests": [{}] * 65}, "INVALID_ARGUMENT", "most 64"),
        ("Predict", {"image": PHOTO, "options": {"effects_on": "x" * 1025}}, "INVALID_ARGUMENT", "1024 characters"),
        ("Predict", {"image": PHOTO, "options": {"effects_on": "Red"}}, "INVALID_ARGUMENT", "is not one"),
        ("InterveneBatch", {"requests": [EFFECTS_BY_HANDLE] * 9}, "INVALID_ARGUMENT", "most 8"),
        ("Intervene", {}, "INVALID_ARGUMENT", "needs an image"),
        ("Intervene", {"handle": "lost"}, "NOT_FOUND", "Send the image again"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_refusal_has_its_code_and_says_why(colour_server, method, fields, code, words):
    got, message = refusal(getattr(colour_server.stub, method), getattr(pb, f"{method}Request")(**fields))
    assert got == code
    assert words in message


def test_a_path_is_never_opened(colour_server, tmp_path):
    (tmp_path / "photo.jpg").write_bytes(PHOTO)
    assert (
        "not an image" in refusal(colour_server.stub.Predict, pb.PredictRequest(image=bytes(tmp_path / "photo.jpg")))[1]
    )
    assert (
        refusal(colour_server.stub.Intervene, pb.InterveneRequest(handle=str(tmp_path / "photo.jpg")))[0] == "NOT_FOUND"
    )


def test_a_call_without_a_proper_message_is_invalid(colour_server):
    raw = colour_server.channel.stream_unary("/ncg.v1.Classifier/Predict")
    assert refusal(raw, iter([b"\xff\xff"]))[0] == refusal(raw, iter([]))[0] == "INVALID_ARGUMENT"


def test_a_50_megapixel_25_megabyte_photo_passes_and_a_message_past_the_limit_does_not(colour_server):
    photo = blank((8660, 5774), "JPEG").ljust(25_000_000, b"\0")
    assert colour_server.stub.Predict(pb.PredictRequest(image=photo)).labels
    with pytest.raises(grpc.RpcError) as raised:
        colour_server.stub.Predict(pb.PredictRequest(image=bytes(MAX_MESSAGE_BYTES)))
    assert raised.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
    assert "larger than max" in raised.value.details()
