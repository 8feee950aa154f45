"""The best set-up of each kind, measured in turns. A machine's speed drifts, so one pass can flatter either side."""

from collections import defaultdict

import numpy as np
from load import Figures, Load
from setups import Kind, Setup
from table import Table, print_header, print_row

COLUMNS = ["in turns", "images/s", "p99, ms", "over the best stock peer", "of the ceiling"]


def run_final(setups: list[Setup], heats: Table, load: Load, concurrency: int, rounds: int) -> None:
    """Each server starts afresh for its turn, since an idle one may poll."""
    best = {setup.kind: heats.winner(setup.kind, concurrency) for setup in setups}
    entered = {*best.values(), *(row["name"] for row in heats.finished("ours", concurrency))}
    turns: dict[str | None, list[Figures]] = defaultdict(list)
    for setup in [setup for setup in setups if entered & setup.rows.keys()] * rounds:
        with setup.start() as address:
            for name in filter(entered.__contains__, setup.rows):
                turns[name].append(load.measure(setup.rows[name], address, concurrency))
    rates = {name: np.array([turn.rate for turn in figures]) for name, figures in turns.items()}

    def over(kind: Kind, name: str | None) -> str:
        """The mean of each round's ratio, and its standard error."""
        if best.get(kind) in (None, name):
            return ""
        ratios = rates[name] / rates[best[kind]]
        return f"{ratios.mean():.2f} ± {ratios.std(ddof=1) / rounds**0.5:.2f}"

    print()
    print_header(COLUMNS)
    for name, figures in turns.items():
        p99 = "" if name == best.get("ceiling") else f"{np.median([turn.p99_ms for turn in figures]):,.0f}"
        print_row([str(name), f"{rates[name].mean():,.1f}", p99, over("stock peer", name), over("ceiling", name)])
