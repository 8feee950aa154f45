"""The paper's second-order expansion, `f(mu) + Tr(H Cov) / 2`, with no Hessian.

If `Cov` is the sum of `v v^T` over its scaled principal axes, the trace is the sum of the second derivatives along
them, and each is a central difference. So the expansion is a weighted sum of outputs at `mu` and `mu +- h v`.
Intervening on those points sets `mu[i]` and zeroes row and column `i` of `Cov`, so one set serves every input.
"""

import torch
from torch import Tensor

from ncg_training.attribution.interventions import mean_output
from ncg_training.attribution.network import Network


def expanded(network: Network, inputs: Tensor, values: Tensor) -> Tensor:
    rows = network.rows.double()
    mean = rows.mean(0)
    _, spreads, directions = torch.linalg.svd((rows - mean) / len(rows) ** 0.5, full_matrices=False)
    axes = spreads[:, None] * directions
    # Longer than the usual fourth root, because the rounding of every axis adds up.
    step = network.epsilon ** (1 / 6)
    points = torch.cat([mean[None], mean + step * axes, mean - step * axes])
    weights = rows.new_full([len(points)], 0.5 / step**2)
    weights[0] = 1 - weights[1:].sum()
    return mean_output(network, inputs, values, points.to(network.samples), weights)
