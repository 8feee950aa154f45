"""Every feature through every interface that offers it, on small and large inputs.

    python benchmarks/features BUNDLE PHOTOS [--only answers|jobs]

BUNDLE is what `ncg train` makes with no arguments. The large inputs are made from it and from the photos.
"""

import argparse
import compileall
import sys
import sysconfig
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
from answers import time_answers
from inputs import random_bundle, twelve_megapixels
from jobs import time_jobs

SOURCES = ("ncg_sdk", "training", "cli")


def print_table(columns: dict[str, dict[str, str]]) -> None:
    print(f"\n| | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for row in dict.fromkeys(row for column in columns.values() for row in column):
        print(f"| {row} | {' | '.join(column.get(row, '') for column in columns.values())} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("photos", type=Path, help="a folder that holds only JPEGs")
    parser.add_argument("--only", choices=["answers", "jobs"])
    args = parser.parse_args()
    # As pip does by default, and `make` does not. Without it, every import would be timed with its compilation.
    for folder in (sysconfig.get_path("purelib"), *(Path(__file__).parents[2] / name for name in SOURCES)):
        compileall.compile_dir(folder, quiet=2, workers=0)
    photos = sorted(args.photos.iterdir())
    with tempfile.TemporaryDirectory() as folder:
        scratch, photo = Path(folder), photos[len(photos) // 3]
        if args.only != "jobs":
            cases = {
                "ImageNet": (args.bundle, photo),
                "12-megapixel photo": (args.bundle, twelve_megapixels(photo, scratch / "large.jpg")),
                **{f"{n:,} labels": (random_bundle(args.bundle, n, scratch / str(n)), photo) for n in (2000, 20_000)},
            }
            print_table({name: time_answers(*case, scratch) for name, case in cases.items()})
        if args.only != "answers":
            print_table(time_jobs(args.bundle, photos, scratch))


if __name__ == "__main__":
    main()
