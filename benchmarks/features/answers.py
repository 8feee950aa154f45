"""What users do with one photo."""

import json
import subprocess
import sys
import threading
import urllib.request
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from timing import command, seconds, shown

import ncg_sdk
from ncg_sdk import drawing
from ncg_sdk.page import PageServer
from ncg_sdk.runtime import encode_decodable
from servers import Server

TIMM_SCRIPT = """
import sys, timm, torch
from PIL import Image
model = timm.create_model("resnet50.tv_in1k", pretrained=True).eval()
transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
with torch.inference_mode():
    print(model(transform(Image.open(sys.argv[1]).convert("RGB"))[None]).softmax(1).topk(5))
"""


def time_answers(bundle: Path, photo: Path, scratch: Path) -> dict[str, str]:
    with ncg_sdk.load(bundle) as model:
        first = model.predict(photo)
        fact = model.graph.parents[model.graph.index[first.labels[1].id]][0]
        do = {model.graph.concepts[fact].id: 1}
        times = _commands(bundle, photo, do, scratch) | _calls("Python", model, photo, do)
        traced = model.intervene(first, do, trace="all")
        times["Python, draw"] = shown(lambda: drawing.save(model.graph, traced, scratch / "why.svg", True), 5)
        times |= _added_by_reasoning(model, first, photo)
        with Server(bundle) as server, ncg_sdk.connect(server.address) as client:
            times |= _calls("gRPC", client, photo, do)
            times["Server's memory"] = f"{psutil.Process(server.process.pid).memory_info().rss >> 20} MiB"
        return times | _page(model, photo, fact)


def _commands(bundle: Path, photo: Path, do: dict[str, int], scratch: Path) -> dict[str, str]:
    given, told = [photo, "--bundle", bundle], ["--do", f"{next(iter(do))}=1"]
    rival = [sys.executable, "-c", TIMM_SCRIPT, photo]
    return {
        "A timm script": shown(lambda: subprocess.run(rival, check=True, capture_output=True)),
        "`ncg predict`": command("predict", *given, rounds=5),
        "`ncg predict --do`": command("predict", *given, *told, rounds=3),
        "`ncg ask`, three answers": command("ask", *given, "--confidence", 1, input="n\nn\nn\n", rounds=3),
        "`ncg explain`": command("explain", *given, *told, "--output", scratch / "why.svg", "--force", rounds=3),
        "`ncg explain --effects`": command("explain", *given, "--effects", "--json", rounds=3),
    }


def _calls(interface: str, model: ncg_sdk.Classifier, photo: Path, do: dict[str, int]) -> dict[str, str]:
    first = model.predict(photo)
    return {
        f"{interface}, predict": shown(lambda: model.predict(photo), 15),
        f"{interface}, intervene or answer a question": shown(lambda: model.intervene(first, do), 51),
        f"{interface}, effects": shown(lambda: model.intervene(first, None, effects=True), 5),
    }


def _added_by_reasoning(model: ncg_sdk.Model, first: ncg_sdk.Prediction, photo: Path) -> dict[str, str]:
    """Each step is timed straight after the encoder, as in a prediction, with what that leaves in the CPU's cache."""
    preprocessing, unreasoned = model.bundle.manifest.preprocessing, first.memory._replace(plain=None, familiarity=None)
    head = np.random.default_rng(0).random((len(model.graph.labels), len(unreasoned.features)), np.float32)

    def encode() -> None:
        encode_decodable(model.runtime.encoder, [photo], preprocessing)

    def probe() -> None:
        """The least that any classifier does. Not matmul, whose threads would spin on into the next step."""
        np.vecdot(head, unreasoned.features).argpartition(-5)

    steps = encode, lambda: model.reconsider(unreasoned, None), encode, probe
    _, answering, encoding, probing = np.median([list(map(seconds, steps)) for _ in range(31)], axis=0)
    return {
        "Reasoning, trace and question add to a linear probe": f"{(answering - probing) / (encoding + probing):.1%}",
        "They and the head add to decoding and encoding": f"{answering / encoding:.1%}",
    }


def _page(model: ncg_sdk.Model, photo: Path, fact: int) -> dict[str, str]:
    """The calls that the browser makes."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def post(call: str, body: bytes | dict[str, Any]) -> Any:
        data, kind = (body, "octet-stream") if isinstance(body, bytes) else (json.dumps(body).encode(), "json")
        request = urllib.request.Request(f"{server.url}api/{call}", data, {"Content-Type": f"application/{kind}"})
        with direct.open(request) as reply:
            return json.load(reply)

    with PageServer(model) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        update = {"photo": post("look", photo.read_bytes())["photo"], "facts": [[fact, 1]], "width": 1000}
        times = {
            "Page, new photo": shown(lambda: post("look", photo.read_bytes()), 5),
            "Page, new fact": shown(lambda: post("reason", update), 9),
            "Page, search": shown(lambda: post("search", {"text": "grou"}), 9),
        }
        server.shutdown()
    return times
