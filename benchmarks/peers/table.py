"""The results, printed as they come. Each row is compared with those above it."""

import json
from pathlib import Path
from typing import Any

from load import Figures
from setups import Kind

COLUMNS = ["", "images in flight", "images/s", "p50, ms", "p99, ms", "over the best stock peer", "of the ceiling"]


class Table:
    def __init__(self, file: Path | None) -> None:
        self._file = file
        self.rows: list[dict[str, Any]] = []
        print_header(COLUMNS)

    def finished(self, kind: Kind, concurrency: int | None = None) -> list[dict[str, Any]]:
        """Fastest first."""
        rows = [row for row in self.rows if row["kind"] == kind and concurrency in (None, row["concurrency"])]
        return sorted((row for row in rows if "rate" in row), key=lambda row: -row["rate"])

    def best(self, kind: Kind, concurrency: int | None = None) -> float | None:
        return next((row["rate"] for row in self.finished(kind, concurrency)), None)

    def winner(self, kind: Kind, concurrency: int) -> str | None:
        return next((row["name"] for row in self.finished(kind, concurrency)), None)

    def add(self, name: str, kind: Kind, concurrency: int, figures: Figures) -> None:
        in_flight, rate, p50, p99 = figures
        peer, ceiling = self.best("stock peer", concurrency), self.best("ceiling")
        if kind == "ceiling":
            _print([name, "", f"{rate:,.1f}"])
        else:
            over_peer = f"{rate / peer:.2f}x" if peer and kind != "stock peer" else ""
            of_ceiling = f"{rate / ceiling:.0%}" if ceiling else ""
            _print([name, str(in_flight), f"{rate:,.1f}", f"{p50:,.0f}", f"{p99:,.0f}", over_peer, of_ceiling])
        self._keep({"name": name, "kind": kind, "concurrency": concurrency, **figures._asdict()})

    def add_failure(self, name: str, kind: Kind, concurrency: int, reason: str) -> None:
        _print([name, str(concurrency), " ".join(reason.replace("|", "").split())[:200]])
        self._keep({"name": name, "kind": kind, "concurrency": concurrency, "error": reason})

    def _keep(self, row: dict[str, Any]) -> None:
        self.rows.append(row)
        if self._file:
            self._file.write_text(json.dumps(self.rows, indent=2) + "\n")


def print_header(columns: list[str]) -> None:
    print_row(columns)
    print("|---" * len(columns) + "|", flush=True)


def print_row(cells: list[str]) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def _print(cells: list[str]) -> None:
    print_row(cells + [""] * (len(COLUMNS) - len(cells)))
