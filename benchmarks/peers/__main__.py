"""`ncg serve` beside the same encoder behind LitServe and mosec, on real JPEGs over loopback.

    python benchmarks/peers BUNDLE PHOTOS [--device cpu|cuda] [--seconds S] [--only PATTERN...] [--json FILE]

Needs the `train` and `peers` extras. The set-ups run one at a time, and the load shares the machine with them.
The peers always decode with stock Pillow, even in the rows where they run our int8 encoder.
After `pip install --target DIR`, mosec finds its binary only with PYTHONUSERBASE=DIR.
"""

import argparse
import signal
from pathlib import Path

from contest import Contest
from final import run_final
from load import Load
from setups import setups
from table import Table

from ncg_sdk.sessions import cpu_count

MOST_PHOTOS = 200

# A batch of 8 was within 3% of the best of 1, 2, 4, 8 and 16 on a CPU, for each engine, with ResNet-50 and CLIP B/32.
DEFAULTS = {
    "cpu": {"seconds": 6, "rounds": 8, "concurrency": [16 * cpu_count()], "clients": 1, "workers": 1, "batch": 8},
    "cuda": {"seconds": 4, "rounds": 1, "concurrency": [512], "clients": 4, "workers": 12, "batch": 32},
}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("peers", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)

    def by_device(name: str, help: str, **details: object) -> None:
        defaults = ", ".join(f"{values[name]} on {device}" for device, values in DEFAULTS.items())
        parser.add_argument(f"--{name}", help=f"{help} ({defaults})", **{"type": int, "metavar": "N"} | details)

    parser.add_argument("bundle", type=Path)
    parser.add_argument("photos", type=Path, help="a folder with JPEGs at any depth")
    parser.add_argument("--device", choices=DEFAULTS, default="cpu")
    parser.add_argument("--only", nargs="+", default=[""], metavar="PATTERN", help="regular expressions for row names")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the rows here")
    parser.add_argument("--random-weights", action="store_true", help="the torch peers download no weights")
    parser.add_argument("--peer-workers", type=int, default=12, metavar="N", help="a peer's processes on cuda (12)")
    by_device("seconds", "to measure each row for", type=float, metavar="S")
    by_device("rounds", "if above 1, the best of each kind then take so many turns")
    by_device("concurrency", "images in flight", nargs="+")
    by_device("clients", "processes that send the load")
    by_device("workers", "processes of ncg serve")
    by_device("batch", "the most images in a peer's batch, from 2 up")
    parser.set_defaults(**DEFAULTS[parser.parse_args().device])
    options = parser.parse_args()
    if options.batch < 2:
        parser.error("--batch must be at least 2")
    return options


def read_photos(folder: Path) -> list[bytes]:
    files = sorted(file for file in folder.rglob("*") if file.suffix.lower() in (".jpg", ".jpeg"))
    if not files:
        raise SystemExit(f"There are no JPEGs in {folder}.")
    return [file.read_bytes() for file in files[:MOST_PHOTOS]]


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers are still killed.
    options = parse()
    table, load = Table(options.json), Load(read_photos(options.photos), options.clients, options.seconds)
    contest, entrants = Contest(options, table, load), list(setups(options))
    for setup in entrants:
        contest.enter(setup)
    if options.rounds > 1:
        run_final(entrants, table, load, options.concurrency[0], options.rounds)


if __name__ == "__main__":
    main()
