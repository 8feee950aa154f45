"""Two replicas behind one client, and one of them killed halfway.

    python benchmarks/failover.py --bundle out/ [--requests 1000]

Exits with 1 unless every image gets its own answer.
"""

import argparse
import sys
from pathlib import Path

import ncg_sdk

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from soak import close

from helpers import paint
from servers import Server


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--bundle", type=Path, default=Path("out"))
    parser.add_argument("--requests", type=int, default=1000)
    arguments = parser.parse_args()
    images = [paint((seed % 256, 128, 64), seed) for seed in range(arguments.requests)]
    answers = []
    with (
        Server(arguments.bundle) as doomed,
        Server(arguments.bundle) as survivor,
        ncg_sdk.connect([doomed.address, survivor.address]) as client,
    ):
        for answer in client.predict_many(images):
            answers.append(answer)
            if len(answers) == len(images) // 2:
                print(f"Killing a replica that has answered {doomed.metric('ncg_calls_total'):.0f} calls.")
                doomed.process.kill()
    with ncg_sdk.load(arguments.bundle) as model:
        right = sum(close(a.to_dict(), b.to_dict()) for a, b in zip(answers, map(model.predict, images), strict=True))
    print(f"{right} of {len(images)} answers equal a local model's.")
    sys.exit(int(right < len(images)))


if __name__ == "__main__":
    main()
