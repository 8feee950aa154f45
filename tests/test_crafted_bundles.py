"""Bundles from a stranger, who has made the manifest's hashes and id agree with whatever was changed."""

import hashlib
import io
import json
import os
import shutil
import sys
import zipfile

import numpy as np
import onnx
import pytest
from google.protobuf.message import DecodeError
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import helper
from typer.testing import CliRunner

import ncg_sdk
from helpers import ROOT, paint
from ncg_cli.main import app
from ncg_sdk import BundleError, Graph
from ncg_sdk.bundle import Bundle
from ncg_sdk.manifest import content_id
from ncg_sdk.onnx_outline import read_outline

ORIGINAL = ROOT / "tests/version_1/bundle"
MODELS = ["encoder.onnx", "encoder.fp16.onnx", "reasoner.onnx", "model.onnx"]
VARIANT = {"precision": "int8", "file": "encoder.onnx", "known_answer": "probe.json"} | {
    "tolerance": 0.1,
    "top1_loss": 0,
    "measured_on": "",
}
posix = pytest.mark.skipif(os.name != "posix", reason="Needs links and pipes.")


@pytest.fixture
def bundle(tmp_path):
    return shutil.copytree(ORIGINAL, tmp_path / "out")


def reseal(bundle, **changes):
    files = {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in bundle.iterdir()}
    del files["manifest.json"]
    manifest = json.loads((bundle / "manifest.json").read_text()) | {"files": files} | changes
    (bundle / "manifest.json").write_text(json.dumps(manifest | {"id": content_id(manifest)}))
    return bundle


def refusal(bundle):
    with pytest.raises(BundleError) as caught:
        Bundle.open(bundle)
    assert str(caught.value).isprintable()
    return str(caught.value)


def append(bundle, name, data):
    with (bundle / name).open("ab") as file:
        file.write(data)
    return reseal(bundle)


def edit_model(bundle, name, edit):
    model = onnx.load(bundle / name, load_external_data=False)
    edit(model)
    (bundle / name).write_bytes(model.SerializeToString())
    return reseal(bundle)


def point(tensor, **entries):
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=value)


def routes(target, message=onnx.ModelProto.DESCRIPTOR, taken=()):
    """By ONNX's own schema, each chain of fields from a model to a `target` that uses no field twice."""
    if message is target.DESCRIPTOR:
        yield taken
    for field in message.fields:
        if field.message_type and field not in taken and len(taken) < 6:
            yield from routes(target, field.message_type, (*taken, field))


def reach(model, route):
    for field in route:
        model = getattr(model, field.name)
        model = model.add() if hasattr(model, "add") else model
    return model


def test_no_tensor_anywhere_may_name_an_outside_file(bundle):
    (bundle.parent / "secret").write_bytes(bytes(4))
    every = list(routes(onnx.TensorProto))
    assert {"sparse_initializer", "functions", "training_info", "graphs"} < {f.name for route in every for f in route}
    for route in every:
        shutil.copy(ORIGINAL / "encoder.onnx", bundle)
        edit_model(bundle, "encoder.onnx", lambda model, route=route: point(reach(model, route), location="../secret"))
        assert "encoder.onnx is invalid (it looks for weights outside" in refusal(bundle)


def test_no_node_anywhere_may_call_custom_code(bundle):
    custom = helper.make_node("EPContext", [], ["x"], domain="com.microsoft")
    for route in routes(onnx.NodeProto):
        shutil.copy(ORIGINAL / "encoder.onnx", bundle)
        edit_model(bundle, "encoder.onnx", lambda model, route=route: reach(model, route).CopyFrom(custom))
        assert "may not use the operator 'com.microsoft.EPContext'" in refusal(bundle)


def test_operators_are_allowed_by_what_they_do(bundle):
    def with_node(domain, name):
        shutil.copy(ORIGINAL / "model.onnx", bundle)
        return edit_model(bundle, "model.onnx", lambda model: model.graph.node.add(domain=domain, op_type=name))

    assert Bundle.open(with_node("com.microsoft", "DynamicQuantizeMatMul"))
    for domain, name in [("", "StringNormalizer"), ("ai.onnx.contrib", "Add"), ("org.pytorch.aten", "ATen")]:
        assert f"{name}')" in refusal(with_node(domain, name))


def test_a_model_cannot_set_onnxruntimes_options(bundle):
    options = json.dumps({"session_options": {"enable_profiling": 1}})
    edit_model(bundle, "encoder.onnx", lambda model: model.metadata_props.add(key="ort_config", value=options))
    assert "may not set onnxruntime's options" in refusal(bundle)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("location", ["{outside}/secret", "../secret", "./encoder.data", "unlisted", "\x1b[2J", ""])
def test_weights_come_only_from_listed_files(bundle, name, location):
    location = location.format(outside=bundle.parent)
    edit_model(bundle, name, lambda model: point(model.graph.initializer[0], location=location))
    for path in (bundle.parent / "secret", bundle / "unlisted"):
        shutil.copy(bundle / "encoder.data", path)
    assert f"{name} is invalid (it looks for weights outside" in refusal(bundle)


def test_a_listed_file_cannot_be_looked_for_in_another_folder(bundle):
    edit_model(bundle, "encoder.onnx", lambda model: point(model.graph.initializer[0], basepath=str(bundle.parent)))
    assert "basepath" in refusal(bundle)


@pytest.mark.parametrize(
    ("tail", "cause"),
    [
        (b"\x3a\x00", "one field twice"),  # A second graph, which protobuf merges into the first.
        (b"\xba\x80\x80\x80\x10\x00", "not ONNX"),  # The same, to a parser that keeps 32 bits of the tag.
        (b"\xda\x01\x00", "does not know"),
        (b"\x3b\x3c", "not ONNX"),  # A group.
        (b"\x12\x7f", "cut short"),
    ],
)
def test_what_another_parser_might_read_differently_is_refused(bundle, tail, cause):
    assert cause in refusal(append(bundle, "encoder.onnx", tail))


@settings(max_examples=300)
@given(st.integers(0), st.integers(0, 3), st.binary(max_size=3))
def test_a_mutated_model_is_refused_or_read_as_onnx_reads_it(tmp_path_factory, start, length, patch):
    data, path = (ORIGINAL / "encoder.onnx").read_bytes(), tmp_path_factory.getbasetemp() / "mutated.onnx"
    start %= len(data)
    path.write_bytes(data[:start] + patch + data[start + length :])
    try:
        outline = read_outline(path)
    except ValueError:
        return
    try:
        graph = onnx.load(path, load_external_data=False).graph
    except DecodeError:
        return
    assert {(node.domain, node.op_type) for node in graph.node} <= outline.operators
    assert {(e.key, e.value) for tensor in graph.initializer for e in tensor.external_data} <= outline.external_data


@posix
@pytest.mark.parametrize("name", ["manifest.json", "graph.json", "encoder.data"])
def test_links_pipes_and_folders_are_refused_unread(bundle, name):
    path = bundle / name
    path.symlink_to(path.rename(bundle.parent / "blob"))
    assert f"{name} is a symbolic link to {bundle.parent / 'blob'}" in refusal(bundle)
    for make in (os.mkfifo, os.mkdir):
        path.unlink()
        make(path)
        assert f"{name} is not an ordinary file" in refusal(bundle)


@posix
def test_reading_only_the_graph_follows_no_link(bundle):
    (bundle / "graph.json").symlink_to((bundle / "graph.json").rename(bundle.parent / "blob"))
    with pytest.raises(BundleError, match="symbolic link"):
        Graph.load(bundle)


@posix
def test_the_folder_may_be_a_link_and_its_files_hard_links(bundle, tmp_path):
    (tmp_path / "current").symlink_to(shutil.copytree(bundle, tmp_path / "twin", copy_function=os.link))
    with ncg_sdk.load(tmp_path / "current", "cpu") as model:
        assert model.predict(paint((20, 160, 50))).labels[0].id == "green"


@pytest.mark.skipif(sys.platform != "linux", reason="Needs file names of any bytes.")
def test_a_path_that_is_not_utf8_is_named_as_the_cause(bundle):
    renamed = bundle.rename(bundle.with_name("caf\udce9"))
    assert "caf\\udce9 is not valid UTF-8" in refusal(renamed)
    bundle.symlink_to(renamed)
    ncg_sdk.load(bundle, "cpu").close()


@pytest.mark.parametrize("name", ["manifest.json", "graph.json", "edges.json"])
def test_huge_or_deep_json_is_refused(bundle, name, monkeypatch):
    monkeypatch.setattr("ncg_sdk.graph.MAX_MIB", 1)
    monkeypatch.setattr("ncg_sdk.bundle._MAX_EDGES_MIB", 1)
    deep = b'{"x":' * 100_000 + b"0" + b"}" * 100_000
    for content, cause in [(b"[" + deep + b"]", ""), (deep, ""), (b" " * 2**20 + b"[]", "it is over 1 MiB")]:
        (bundle / name).write_bytes(content)
        assert f"{name} is invalid ({cause}" in refusal(bundle if name == "manifest.json" else reseal(bundle))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"recipe": {"name": json.loads("[" * 50 + "]" * 50)}}, "manifest.json is invalid (it is nested too deeply"),
        ({"format_version": 0}, "format_version"),
        ({"preprocessing": {"size": 4096}}, "its input image is uint8 [N, 16, 16, 3], but"),
        ({"encoder": {"name": "", "width": 17}}, "its output features is float32 [N, 16], but"),
        ({"encoder": {"name": "", "width": 16, "variants": [VARIANT]}}, "probe.json is invalid (it should hold 16"),
        ({"encoder": {"name": "", "width": 16, "variants": [VARIANT | {"file": "a.ort"}]}}, "variants[0].file"),
        ({"encoder": {"name": "", "width": 16, "variants": [VARIANT | {"precision": "\x1b"}]}}, "precision"),
    ],
)
def test_a_manifest_that_does_not_fit_is_refused(bundle, changes, cause):
    for name in ("probe.json", "probe.png"):
        (bundle / name).write_text("[1, 2]")
    assert cause in refusal(reseal(bundle, **changes))


def test_the_graph_the_edges_and_the_reasoner_must_agree(bundle):
    graph, edges = (json.loads((bundle / name).read_text()) for name in ("graph.json", "edges.json"))
    for wrong in (edges[1:], edges[::-1]):
        (bundle / "edges.json").write_text(json.dumps(wrong))
        assert "edges.json is invalid (its rows are not the edges of graph.json" in refusal(reseal(bundle))
    (bundle / "edges.json").write_text(json.dumps(edges))
    (bundle / "graph.json").write_text(json.dumps(graph | {"labels": [*graph["labels"], "Red"]}))
    assert "probabilities is float32 [N, 6], but the manifest and the graph call for float32 [N, 7]" in refusal(
        reseal(bundle)
    )


@pytest.mark.parametrize(
    ("save", "changes", "cause"),
    [
        (np.savez_compressed, {}, "is compressed"),
        (np.savez, {"centre": np.array([print], object)}, ""),
        (np.savez, {"centre": np.zeros(16, np.int32)}, "centre.npy is not all finite float32"),
        (np.savez, {"weights": np.full(2, np.nan, np.float32)}, "weights.npy is not all finite"),
        (np.savez, {"prototypes": np.zeros((5, 16), np.float32)}, "(5, 16)"),
        (np.savez, {"known_scores": np.zeros(0, np.float32)}, "(0,)"),
    ],
)
def test_familiarity_must_be_plain_arrays_of_the_models_sizes(bundle, save, changes, cause):
    with np.load(ORIGINAL / "familiarity.npz") as arrays:
        save(bundle / "familiarity.npz", **dict(arrays) | changes)
    message = refusal(reseal(bundle))
    assert "familiarity.npz is invalid" in message and cause in message


def test_an_array_that_claims_to_be_vast_is_not_allocated(bundle):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": (2**50,)})
    with zipfile.ZipFile(bundle / "familiarity.npz", "w") as archive:
        archive.writestr("centre.npy", header.getvalue())
    assert "cannot reshape array of size 0" in refusal(reseal(bundle))


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=3,
)


@settings(max_examples=60)
@given(st.data(), JSON)
def test_any_manifest_is_shown_or_refused(tmp_path_factory, data, value):
    bundle = shutil.copytree(ORIGINAL, tmp_path_factory.getbasetemp() / "fuzzed", dirs_exist_ok=True)
    manifest = json.loads((bundle / "manifest.json").read_text())
    key = data.draw(st.sampled_from(sorted(manifest)))
    if isinstance(manifest[key], dict):
        value = manifest[key] | {data.draw(st.sampled_from(sorted(manifest[key]))): value}
    result = CliRunner().invoke(app, ["inspect", f"--bundle={reseal(bundle, **{key: value})}"])
    assert isinstance(result.exception, BundleError | None)


@pytest.mark.parametrize("command", ["inspect", "inspect --json", "graph show", "graph find green", "predict PHOTO"])
def test_no_name_can_steer_the_terminal(bundle, command):
    trick = "\x1b]0;title\x07\x9b2J\u202e"
    for name in ("graph.json", "edges.json"):
        (bundle / name).write_text((bundle / name).read_text().replace('"green"', json.dumps(f"green{trick}")))
    reseal(bundle, summary=trick)
    (photo := bundle.parent / "photo.jpg").write_bytes(paint((20, 160, 50)))
    words = [str(photo) if word == "PHOTO" else word for word in command.split()]
    shown = CliRunner().invoke(app, [*words, f"--bundle={bundle}"], color=True, catch_exceptions=False).output
    assert "title" in shown and not {*"\x07\x9b\u202e"} & {*shown} and "\x1b]" not in shown
