"""Causal effects beside Captum's integrated gradients: on Iris, and on a small case for each axiom.

pip install --no-deps captum
python examples/integrated_gradients.py
"""

from collections.abc import Callable

import torch
from captum.attr import IntegratedGradients
from iris import FLOWERS, SPECIES, trained_classifier
from torch import Tensor

from ncg_training.attribution import average_causal_effect

Model = Callable[[Tensor], Tensor]

GRID = torch.cartesian_prod(*2 * [torch.linspace(-2, 2, 9)])
POINT = torch.ones(2)


def compare_on_iris() -> None:
    classifier, mean = trained_classifier(), FLOWERS.mean(0, keepdim=True)
    attribution = average_causal_effect(classifier, FLOWERS, baseline=mean[0])
    ours = torch.stack([attribution.at(flower)[:, species] for flower, species in zip(FLOWERS, SPECIES, strict=True)])
    for name, baseline in ("the mean flower", mean), ("zero", 0 * mean):
        theirs = IntegratedGradients(classifier).attribute(FLOWERS, baseline, target=SPECIES)
        correlation = torch.stack([ours.flatten(), theirs.flatten()]).corrcoef()[0, 1]
        same = (ours.argmax(1) == theirs.argmax(1)).sum()
        print(f"From {name}: correlation {correlation:.2f}; the same top measurement on {same} of {len(ours)} flowers.")


def compare_on(case: str, function: Model, shift: float = 0) -> None:
    """Explains the point (1, 1) among data centred on zero, each method with its default baseline.

    `shift` moves the data and the point, and the model undoes the move.
    """

    def model(x: Tensor) -> Tensor:
        return function(x - shift)

    ours = average_causal_effect(model, GRID + shift).at(POINT + shift)[:, 0]
    theirs = IntegratedGradients(model).attribute(POINT[None] + shift)[0]
    print(f"{case:50}", *(f"{attribution:z6.2f}" for attribution in [*ours.tolist(), *theirs.tolist()]))


if __name__ == "__main__":
    compare_on_iris()
    print(f"{'':50} {'causal':>13} {'gradients':>13}")
    compare_on("x0 + x1", lambda x: x.sum(1))
    compare_on("implementation invariance: x0 + x1 from ReLUs", lambda x: (x.relu() - (-x).relu()).sum(1))
    compare_on("input invariance: x0 + x1, shifted by 10", lambda x: x.sum(1), shift=10)
    compare_on("conservativeness: x0 x1", lambda x: x.prod(1))
    compare_on("sensitivity: 3 x0", lambda x: 3 * x[:, 0])
    compare_on("symmetry: tanh(x0 + x1)", lambda x: x.sum(1).tanh())
