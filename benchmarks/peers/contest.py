"""Measuring one set-up after another. One that fails, hangs or is hopeless gets a row that says so."""

import re
from argparse import Namespace

from load import PATIENCE, Load, TooSlowError
from setups import Setup
from table import Table

HOPELESS = 4  # Times slower than the best stock peer so far.
FAIR_CHANCE = 6  # Seconds.


class Contest:
    def __init__(self, options: Namespace, table: Table, load: Load) -> None:
        self._options, self._table, self._load = options, table, load
        self._hopeless_engines: set[str | None] = set()

    def enter(self, setup: Setup) -> None:
        names = [name for name in setup.rows if re.search("|".join(self._options.only), name, re.IGNORECASE)]
        concurrencies = self._options.concurrency[: 1 if setup.kind == "ceiling" else None]
        waiting = [(name, concurrency) for name in names for concurrency in concurrencies]
        while waiting:  # After a failure the server starts afresh for its other rows.
            started = False
            try:
                if setup.engine in self._hopeless_engines:
                    raise TooSlowError(f"skipped: {setup.engine} is too slow here")
                with setup.start() as address:
                    started = True
                    while waiting:
                        self._measure(setup, address, *waiting[0])
                        waiting.pop(0)
            except Exception as error:
                for _ in range(1 if started else len(waiting)):
                    name, concurrency = waiting.pop(0)
                    self._table.add_failure(name, setup.kind, concurrency, str(error))

    def _measure(self, setup: Setup, address: str, name: str, concurrency: int) -> None:
        limit = self._time_worth_waiting(setup, concurrency)
        try:
            figures = self._load.measure(setup.rows[name], address, concurrency, limit or PATIENCE)
        except TooSlowError:
            if limit:
                self._hopeless_engines.add(setup.engine)
            raise
        self._table.add(name, setup.kind, concurrency, figures)

    def _time_worth_waiting(self, setup: Setup, concurrency: int) -> float | None:
        """For the first replies in bf16, which many CPUs only emulate."""
        best = self._table.best("stock peer", concurrency)
        if best and setup.engine == "torch bf16":
            return max(FAIR_CHANCE, HOPELESS * concurrency / best)
        return None
