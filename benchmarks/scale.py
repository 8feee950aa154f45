"""Time and peak memory of training on synthetic features of ImageNet's full size.

    python benchmarks/scale.py [--images N] [--width D]

The features lie in a file, as cached ones do. Peak memory counts the pages of that file that were mapped in.
"""

import argparse
import resource
import time

import numpy as np

from ncg_cli.progress import TerminalProgress
from ncg_sdk import Graph
from ncg_training import Recipe
from ncg_training.effects import graph_effects
from ncg_training.examples import Examples
from ncg_training.features import on_disk
from ncg_training.learning import edge_weights, held_out_scores, learn
from ncg_training.starts import Start
from ncg_training.validation import make_folds


def synthetic(graph: Graph, images: int, width: int, rng: np.random.Generator) -> Examples:
    """A label's mean is the sum of a random vector for each concept in its lineage."""
    concepts = rng.standard_normal((len(graph.concepts), width), np.float32) * 3 / width**0.5
    means = np.stack([concepts[graph.lineage(node)].sum(0) for node in graph.label_nodes])
    labels, matrix = rng.integers(len(graph.labels), size=images), on_disk(images, width)
    for start in range(0, images, 10_000):
        centres = means[labels[start : start + 10_000]]
        matrix[start : start + 10_000] = centres + rng.standard_normal(centres.shape, np.float32)
    return Examples.of(matrix, labels)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--images", type=int, default=1_281_167)
    parser.add_argument("--width", type=int, default=1024)
    args = parser.parse_args()

    graph, rng = Graph.load("imagenet"), np.random.default_rng(0)
    examples = synthetic(graph, args.images, args.width, rng)
    began, began_cpu = time.perf_counter(), time.process_time()
    with TerminalProgress() as progress:
        with progress.step("Estimating edge effects"):
            weights = edge_weights(graph, Recipe(), *graph_effects(graph, examples.matrix, examples.labels))
        with progress.step("Splitting"):
            folds = make_folds(examples, None, rng)
        start = Start.blank(len(graph.labels), args.width)
        learned = learn(graph, start, weights, examples, folds, Recipe(), progress)
    scores, labels = held_out_scores(learned.trials)
    print(f"{time.perf_counter() - began:.0f} s, {time.process_time() - began_cpu:.0f} s of CPU time")
    print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GiB")
    print(f"held-out top-1 {(scores.argmax(1) == labels).float().mean():.1%}")


if __name__ == "__main__":
    main()
