"""`manifest.json`: what a bundle holds, how it was made and how well it measured."""

import hashlib
from typing import Annotated, Any

import msgspec

from ncg_sdk.images import Preprocessing

FORMAT_VERSION = 1

FileName = Annotated[str, msgspec.Meta(pattern=r"\A\w[\w.-]*\Z")]
# Loaders choose a parser by the extension, and only ONNX's is checked.
ModelName = Annotated[str, msgspec.Meta(pattern=r"\A\w[\w.-]*\.onnx\Z")]


class Variant(msgspec.Struct, frozen=True):
    """A faster encoder for CPUs, and the evidence that earned it its place.

    A CPU may use it if, on the bundle's probe image, its features are within `tolerance` (cosine
    distance) of the fp32 features in `known_answer`. `in_batches` says that no image sways another of its batch.
    """

    precision: Annotated[str, msgspec.Meta(pattern=r"\A\w+\Z")]
    file: ModelName
    known_answer: FileName
    tolerance: float
    top1_loss: float
    measured_on: str
    in_batches: bool = False


class EncoderInfo(msgspec.Struct, frozen=True):
    name: str
    width: int
    variants: tuple[Variant, ...] = ()


class EdgeWeights(msgspec.Struct, frozen=True):
    """Which kind the model reasons with, and how each adjacency was got. No images means no DRL."""

    used: str
    psm: str
    drl: str | None


class DataCounts(msgspec.Struct, frozen=True):
    images: int
    skipped: int
    labels_with_images: int
    fingerprint: str | None = None  # Recognises the training images as a set.


class Accuracy(msgspec.Struct, frozen=True):
    """Top-1 on images that the measured model was not fitted to."""

    top1: float
    images: int
    method: str


class Recalibration(msgspec.Struct, frozen=True):
    """The last `ncg calibrate`: how many images it had, and what it divided the logits by."""

    images: int
    temperature: float


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    format_version: Annotated[int, msgspec.Meta(ge=1)] = FORMAT_VERSION
    id: str = ""
    summary: str
    encoder: EncoderInfo
    preprocessing: Preprocessing
    recipe: dict[str, Any]
    edge_weights: EdgeWeights
    data: DataCounts
    accuracy: Accuracy | None
    calibrated: bool
    recalibration: Recalibration | None = None
    familiar_labels: int = 0  # How many labels' looks are known. With none, no image is flagged as unfamiliar.
    files: dict[FileName, str] = {}


def content_id(manifest: dict[str, Any]) -> str:
    """A hash of every other field. The file hashes are among them, so it stands for the whole bundle."""
    fields = {key: value for key, value in manifest.items() if key != "id"}
    return hashlib.sha256(msgspec.json.encode(fields, order="sorted")).hexdigest()[:16]
