"""Which measurements make a three-layer classifier name each species of iris?

python examples/iris.py [FOLDER]    # writes iris.png and iris-taylor.png
"""

import sys
from pathlib import Path

import torch
from sklearn.datasets import load_iris
from sklearn.model_selection import train_test_split
from torch import Tensor, nn

from ncg_training.attribution import average_causal_effect, disagreements
from ncg_training.attribution.plots import plot_effects

IRIS = load_iris()
FLOWERS, SPECIES = torch.tensor(IRIS.data, dtype=torch.float32), torch.tensor(IRIS.target)


def trained_classifier() -> nn.Module:
    """From centimetres to the probability of each species."""
    torch.manual_seed(0)
    train, test = train_test_split(range(len(FLOWERS)), test_size=0.3, stratify=IRIS.target, random_state=0)
    standardise = nn.BatchNorm1d(4, affine=False)
    network = nn.Sequential(standardise, nn.Linear(4, 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 3))
    optimiser = torch.optim.Adam(network.parameters(), lr=0.01, weight_decay=0.01)
    for _ in range(300):
        optimiser.zero_grad()
        nn.functional.cross_entropy(network(FLOWERS[train]), SPECIES[train]).backward()
        optimiser.step()
    classifier = nn.Sequential(network, nn.Softmax(1)).eval()
    right: Tensor = classifier(FLOWERS[test]).argmax(1) == SPECIES[test]
    print(f"Right on {right.sum()} of {len(test)} held-out flowers.")
    return classifier


def main(folder: Path) -> None:
    classifier = trained_classifier()
    sampled = average_causal_effect(classifier, FLOWERS)
    expanded = average_causal_effect(classifier, FLOWERS, method="taylor")

    print(f"{'strength':20}", *(f"{name:>10}" for name in IRIS.target_names))
    for name, strengths in zip(IRIS.feature_names, sampled.strengths, strict=True):
        print(f"{name:20}", *(f"{strength:10.2f}" for strength in strengths))
    gaps = disagreements(expanded, sampled)
    print(f"The expansion disagrees on {len(gaps)} of {sampled.strengths.numel()} curves.", *gaps[:1])

    folder.mkdir(parents=True, exist_ok=True)
    for name, attribution in ("iris.png", sampled), ("iris-taylor.png", expanded):
        figure = plot_effects(attribution, input_names=IRIS.feature_names, output_names=IRIS.target_names)
        figure.savefig(folder / name, dpi=90)


if __name__ == "__main__":
    main(Path(*sys.argv[1:2]))
