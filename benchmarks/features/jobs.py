"""What users do with a folder, a taxonomy or a model."""

import shutil
from pathlib import Path

import torch
from inputs import random_graph, twelve_megapixels
from timing import command, shown

from ncg_training.attribution import average_causal_effect
from ncg_training.graphs import build_graph

LABELS = 6


def time_jobs(bundle: Path, photos: list[Path], scratch: Path) -> dict[str, dict[str, str]]:
    large = [twelve_megapixels(photo, scratch / photo.name) for photo in photos[:LABELS]]
    folders = {"48 photos": (photos, 48), "480 photos": (photos, 480), "48 of 12 megapixels": (large, 48)}
    times = {name: _folder(bundle, _dataset(*source, scratch / name), scratch) for name, source in folders.items()}
    for name, labels, inputs in [("48 photos", 2000, 16), ("480 photos", 20_000, 160)]:
        times[name] |= _graph(labels, scratch) | _attribution(inputs)
    return times


def _dataset(photos: list[Path], count: int, root: Path) -> Path:
    """Bytes after a JPEG's end make each file new to the cache."""
    for number in range(count):
        folder = root / f"group {number % 2}" / f"label {number % LABELS}"
        folder.mkdir(parents=True, exist_ok=True)
        photo = photos[number % (len(photos) // LABELS * LABELS)]
        (folder / f"{number}.jpg").write_bytes(photo.read_bytes() + f"{root.name}{number}".encode())
    return root


def _folder(bundle: Path, data: Path, scratch: Path) -> dict[str, str]:
    """The first folder also pays for the encoder's export."""
    trained, cache = scratch / "trained", {"NCG_CACHE": str(scratch / "cache")}
    train = ["train", "--data", data, "--encoder", "resnet50", "--bundle", trained]
    times = {
        "`ncg train`": command(*train, env=cache),
        "`ncg train` again": command(*train, env=cache),
        "`ncg eval`, features cached": command("eval", "--data", data, "--bundle", trained, env=cache),
        "`ncg score`": command("score", data, "--bundle", bundle, "--output", scratch / "out.parquet", "--overwrite"),
        "`ncg explain --effects`": command("explain", data, "--bundle", bundle, "--effects", "--json"),
    }
    shutil.rmtree(trained)
    return times


def _graph(labels: int, scratch: Path) -> dict[str, str]:
    table = scratch / "taxonomy.csv"
    edges = (f"{parent},{concept.id}" for concept in random_graph(labels).concepts for parent in concept.parents)
    table.write_text("\n".join(["parent,child", *edges]))
    return {
        "`ncg graph build`, 2,000 and 20,000 labels": command("graph", "build", table),
        "`build_graph`, the same": shown(lambda: build_graph(str(table))),
    }


def _attribution(inputs: int) -> dict[str, str]:
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(inputs, 64), torch.nn.ReLU(), torch.nn.Linear(64, 10))
    data = torch.randn(1000, inputs)
    return {"`average_causal_effect`, 16 and 160 inputs": shown(lambda: average_causal_effect(model, data))}
