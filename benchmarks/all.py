"""Every speed benchmark, one after another: about 50 minutes on two cores, or 6 with --device cuda.

    python benchmarks/all.py PHOTOS BUNDLE... [--device cuda]

The first bundle is what `ncg train` makes with no arguments. Any others are only served beside the peers.
It needs the `train`, `dev` and `peers` extras, and a machine with nothing else to do.
"""

import argparse
import subprocess
import sys
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photos")
    parser.add_argument("bundles", nargs="+", metavar="bundle")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    args = parser.parse_args()
    default = [args.bundles[0], args.photos]
    runs = [["peers", bundle, args.photos, "--device", args.device] for bundle in args.bundles]
    if args.device == "cuda":
        runs = [["gpu.py", *default], *([*run, "--random-weights"] for run in runs)]
    else:
        runs += [
            ["throughput.py", *default],
            ["scoring.py", *default, "1000", "--device", "cpu"],
            ["serving.py", "--bundle", args.bundles[0], "--photos", args.photos],
            ["features", *default],
        ]
    for name, *arguments in runs:
        print(f"\n## {name} {' '.join(arguments)}\n", flush=True)
        subprocess.run([sys.executable, Path(__file__).with_name(name), *arguments], check=True)


if __name__ == "__main__":
    main()
