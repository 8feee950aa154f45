"""What tests share: the real photos, a small painted dataset, and the installed command."""

import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

ROOT = Path(__file__).parents[1]
SHARED_DATA = ROOT.parent / "shared" / "data"
NCG = str(Path(sys.executable).with_name("ncg"))

COLOURS = {
    "Warm/Red/crimson": (200, 20, 60),
    "Warm/Red/scarlet": (255, 50, 0),
    "Warm/yellow": (240, 220, 30),
    "Cool/Blue/navy": (10, 10, 120),
    "Cool/Blue/sky blue": (120, 190, 250),
    "Cool/green": (20, 160, 50),
}


def shared(name):
    """A path in the real data, or a skip."""
    if not (SHARED_DATA / name).exists():
        pytest.skip(f"{name} is not in ../shared/data")
    return SHARED_DATA / name


def paint(colour, seed=0, size=(128, 96)):
    """A JPEG of blotches around a colour, which differs for each seed."""
    blotches = np.random.default_rng([seed, *colour]).normal(colour, 25, (6, 8, 3))
    file = io.BytesIO()
    Image.fromarray(blotches.clip(0, 255).astype(np.uint8)).resize(size).save(file, "JPEG")
    return file.getvalue()


def paint_folders(root, each, first_seed=0):
    for place, colour in COLOURS.items():
        (root / place).mkdir(parents=True, exist_ok=True)
        for seed in range(first_seed, first_seed + each):
            (root / place / f"{seed}.jpg").write_bytes(paint(colour, seed))
    return root


def ncg(*args, env=None, **options):
    """Run the real command in a process of its own."""
    environment = os.environ | (env or {})
    return subprocess.run(
        [NCG, *map(str, args)], capture_output=True, text=True, env=environment, check=False, **options
    )
