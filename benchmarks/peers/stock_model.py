"""What the peers serve: Pillow, the bundle's encoder and a linear head. Only the torch engines import torch."""

import io
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from peer import READY, Peer
from PIL import Image

from ncg_sdk.arrays import Floats, Pixels
from ncg_sdk.bundle import ENCODER, GRAPH, read_manifest
from ncg_sdk.graph import Graph
from ncg_sdk.manifest import Manifest
from ncg_sdk.options import DEFAULT_TOP

Answer = dict[str, list[Any]]


class Transform:
    """timm's and open_clip's resize and crop. Pixels stay uint8, which is a quarter as much to pass on."""

    def __init__(self, peer: Peer) -> None:
        self._wanted = read_manifest(Path(peer.bundle)).preprocessing
        self._map = ThreadPoolExecutor(peer.threads).map if peer.threads > 1 else map

    def __call__(self, jpegs: Sequence[bytes]) -> list[Pixels]:
        return list(self._map(self._pixels, jpegs))

    def _pixels(self, jpeg: bytes) -> Pixels:
        image, size = Image.open(io.BytesIO(jpeg)), self._wanted.size
        image = image if image.mode == "RGB" else image.convert("RGB")
        shorter = int(size / self._wanted.crop_fraction)
        squash = self._wanted.mode == "squash"
        width, height = (shorter if squash else shorter * side // min(image.size) for side in image.size)
        image = image.resize((width, height), Image.Resampling[self._wanted.interpolation.upper()])
        left, top = round((width - size) / 2), round((height - size) / 2)
        return np.asarray(image.crop((left, top, left + size, top + size)))


class OnnxModel:
    def __init__(self, peer: Peer, manifest: Manifest, head: Floats) -> None:
        import onnxruntime as ort

        file = manifest.encoder.variants[0].file if peer.engine == "our int8" else ENCODER
        options = ort.SessionOptions()
        options.intra_op_num_threads = peer.threads
        options.add_session_config_entry("session.force_spinning_stop", "1")  # Between runs the cores decode.
        self._session = ort.InferenceSession(Path(peer.bundle, file), options, ["CPUExecutionProvider"])
        self._head = head

    def features(self, pixels: Pixels) -> Floats:
        return self._session.run(None, {"image": pixels})[0]

    def __call__(self, pixels: Pixels, top: int) -> tuple[Any, Any]:
        logits = self.features(pixels) @ self._head
        odds = np.exp(logits - logits.max(1, keepdims=True))
        best = np.argsort(-logits)[:, :top]
        return np.take_along_axis(odds, best, 1) / odds.sum(1, keepdims=True), best


class Classifier:
    """Warm once it is made. The head is random, which costs the same as a trained one."""

    def __init__(self, peer: Peer) -> None:
        manifest = read_manifest(Path(peer.bundle))
        self._labels = Graph.load(Path(peer.bundle, GRAPH)).labels
        width = manifest.encoder.width
        head = np.random.default_rng(0).standard_normal((width, len(self._labels)), np.float32) / width
        if peer.engine.startswith("torch"):
            from torch_model import TorchModel

            self.model = TorchModel(peer, manifest, head)
        else:
            self.model = OnnxModel(peer, manifest, head)
        self([np.zeros((manifest.preprocessing.size, manifest.preprocessing.size, 3), np.uint8)])
        print(READY, flush=True)

    def __call__(self, images: Sequence[Pixels]) -> list[Answer]:
        probabilities, best = self.model(np.stack(images), min(DEFAULT_TOP, len(self._labels)))
        return [
            {"labels": [self._labels[index] for index in indices], "probabilities": row}
            for row, indices in zip(probabilities.tolist(), best.tolist(), strict=True)
        ]
