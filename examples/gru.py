"""Does attribution find the steps that a GRU relies on, when only the first three carry the class?

python examples/gru.py [FOLDER]    # writes gru.png
"""

import sys
from pathlib import Path

import torch
from torch import Tensor, nn

from ncg_training.attribution import sequence_causal_effect, time_lag
from ncg_training.attribution.plots import plot_saliency

LENGTHS = range(10, 16)
TELLING_STEPS = 3
NOISE = 0.2


class Classifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.gru = nn.GRU(1, 8, batch_first=True)
        self.head = nn.Linear(8, 1)

    def forward(self, sequences: Tensor) -> Tensor:
        """The probability of class 1."""
        states, _ = self.gru(sequences)
        return torch.sigmoid(self.head(states[:, -1]))[:, 0]


def draw_sequences(count: int, length: int) -> tuple[Tensor, Tensor]:
    """Noise, with the first steps moved to 1 in class 1 and to -1 in class 0."""
    classes = torch.randint(2, [count]).float()
    sequences = NOISE * torch.randn(count, length, 1)
    sequences[:, :TELLING_STEPS] += 2 * classes[:, None, None] - 1
    return sequences, classes


def trained_classifier() -> Classifier:
    classifier = Classifier()
    optimiser = torch.optim.Adam(classifier.parameters(), lr=0.01)
    for length in [*LENGTHS] * 50:
        sequences, classes = draw_sequences(64, length)
        optimiser.zero_grad()
        nn.functional.binary_cross_entropy(classifier(sequences), classes).backward()
        optimiser.step()
    return classifier.requires_grad_(False)


def changed_predictions(classifier: Classifier, sequences: Tensor, steps: list[int]) -> int:
    replaced = sequences.clone()
    replaced[:, steps] = NOISE * torch.randn(len(sequences), len(steps), 1)
    return int((classifier(replaced).round() != classifier(sequences).round()).sum())


def main(folder: Path) -> None:
    torch.manual_seed(0)
    classifier = trained_classifier()
    tests = [draw_sequences(1000, length) for length in LENGTHS]
    right = sum(int((classifier(sequences).round() == classes).sum()) for sequences, classes in tests)
    print(f"Right on {right} of {1000 * len(tests)} new sequences.")

    shortest, _ = tests[0]
    # One range for all steps, so that the later ones do not look weak merely because they vary less.
    attribution = sequence_causal_effect(classifier, shortest, bounds=(shortest.min(), shortest.max()))
    print(f"Length {LENGTHS[0]}: time lag {time_lag(classifier, shortest)}.")
    print("Strength by step:", *(f"{strength:.3f}" for strength in attribution.strengths.flatten()))
    for steps in [0], [1], [2], [0, 1], [0, 1, 2], [*range(TELLING_STEPS, LENGTHS[0])]:
        changed = sum(changed_predictions(classifier, sequences, steps) for sequences, _ in tests)
        print(f"Replacing steps {steps} by noise changes {changed} predictions.")

    folder.mkdir(parents=True, exist_ok=True)
    plot_saliency(attribution, feature_names=["input"]).savefig(folder / "gru.png", dpi=90)


if __name__ == "__main__":
    main(Path(*sys.argv[1:2]))
