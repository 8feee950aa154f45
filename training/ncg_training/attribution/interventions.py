"""The one place where interventions are run. Each method is a choice of rows and weights for it."""

from collections.abc import Callable

import torch
from torch import Tensor

from ncg_training.attribution.network import Network

Method = Callable[[Network, Tensor, Tensor], Tensor]
"""From `inputs` `[n]` and their `values` `[n, steps]` to `E[y | do(input = value)]`, float64 `[n, steps, outputs]`."""


def mean_output(
    network: Network, inputs: Tensor, values: Tensor, rows: Tensor, weights: Tensor | None = None
) -> Tensor:
    """The weighted mean of the outputs over `rows`, with each input set in turn to each of its values.

    A batch holds as many interventions as fit, or a part of one, so memory does not grow with the work.
    """
    if weights is None:
        weights = rows.new_full([len(rows)], 1 / len(rows), dtype=torch.float64)
    columns = inputs.repeat_interleave(values.shape[1])
    settings = values.to(rows).flatten()
    means = weights.new_zeros(len(columns), network.outputs)
    for part, shares in zip(rows.split(network.batch_size), weights.split(network.batch_size), strict=True):
        together = network.batch_size // len(part)
        for start in range(0, len(columns), together):
            chosen = slice(start, start + together)
            # Were a batch kept while the next is made, malloc would keep returning their pages to the system.
            outputs = network(intervened(part, columns[chosen], settings[chosen]).flatten(0, 1))
            means[chosen] += shares @ outputs.unflatten(0, (-1, len(part)))
    return means.view(*values.shape, -1)


def intervened(rows: Tensor, columns: Tensor, settings: Tensor) -> Tensor:
    """A copy of `rows` for each column, with that column overwritten: `[columns, rows, inputs]`."""
    copies = rows.expand(len(columns), -1, -1).clone(memory_format=torch.contiguous_format)  # Faster than `repeat`.
    copies[torch.arange(len(columns), device=rows.device), :, columns] = settings[:, None]
    return copies
