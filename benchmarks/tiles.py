"""Cut the ImageNet grids into labelled folders: python benchmarks/tiles.py GRIDS OUTPUT"""

import sys
from pathlib import Path

from PIL import Image

SIDE, TILE, TRAIN_TILES = 5, 100, 20


def cut(grids: Path, output: Path) -> None:
    for path in sorted(grids.glob("*.jpg")):
        with Image.open(path) as grid:
            for k in range(SIDE * SIDE):
                folder = output / ("train" if k < TRAIN_TILES else "test") / path.stem
                folder.mkdir(parents=True, exist_ok=True)
                left, top = k % SIDE * TILE, k // SIDE * TILE
                grid.crop((left, top, left + TILE, top + TILE)).save(folder / f"{k:02}.png", compress_level=1)


if __name__ == "__main__":
    cut(Path(sys.argv[1]), Path(sys.argv[2]))
