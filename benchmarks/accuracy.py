"""Test top-1 of the default recipe, beside its names alone and a tuned linear probe on the same features.

    python benchmarks/accuracy.py DATA [--graph GRAPH] [--encoder NAME] [--shots N...]

DATA holds train/ and test/. With --shots, each figure is a mean over random draws of that many images a label.
Both the recipe and the probe choose their settings on folds of the training images.
"""

import argparse
from pathlib import Path

import numpy as np

from ncg_sdk import Graph
from ncg_training import Recipe
from ncg_training.datasets import read_dataset
from ncg_training.effects import closed_form_psm
from ncg_training.encoded import encode_split
from ncg_training.encoders import Encoder
from ncg_training.examples import Examples
from ncg_training.graphs import training_graph
from ncg_training.learning import Trial, edge_weights, held_out_scores, learn
from ncg_training.starts import Start, find_start
from ncg_training.tuning import fit_probe
from ncg_training.validation import make_folds


def compare(graph: Graph, start: Start, train: Examples, test: Examples) -> list[float]:
    """Top-1 of the start, the probe and the default recipe."""
    folds = make_folds(train, None, np.random.default_rng(0))
    weights = edge_weights(graph, Recipe(), closed_form_psm(graph), None)
    reasoner = learn(graph, start, weights, train, folds, Recipe()).reasoner
    features, labels = test.tensors()
    scores = [
        features @ start.weight.T + start.bias,
        fit_probe(len(graph.labels), train, folds)(features),
        held_out_scores([Trial(reasoner, test)])[0],
    ]
    return [float((score.argmax(1) == labels).float().mean()) for score in scores]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--graph")
    parser.add_argument("--encoder", default="clip-b32")
    parser.add_argument("--shots", type=int, nargs="*", default=[0], help="0 is every image")
    parser.add_argument("--draws", type=int, default=3)
    args = parser.parse_args()

    dataset, encoder = read_dataset(args.data), Encoder(args.encoder)
    graph = training_graph(args.graph, dataset)
    train, test = (encode_split(split, graph, encoder, "cpu").examples for split in (dataset.train, dataset.test))
    start = find_start(encoder, graph)
    print("| images a label | start alone | tuned probe | ncg |\n|---|---|---|---|")
    for shots in args.shots:
        draws = [train.at_most(shots * len(graph.labels), np.random.default_rng(seed)) for seed in range(args.draws)]
        figures = np.mean([compare(graph, start, draw, test) for draw in (draws if shots else [train])], axis=0)
        print(f"| {shots or 'all'} |", " | ".join(f"{100 * figure:.1f}" for figure in figures), "|", flush=True)


if __name__ == "__main__":
    main()
