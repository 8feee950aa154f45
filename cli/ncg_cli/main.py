"""The `ncg` command. Commands import what they need when they run, so that `--help` is instant."""

import atexit
import gc
import os
import sys

import typer

from ncg_cli import graph
from ncg_cli.ask import ask
from ncg_cli.calibrate import calibrate
from ncg_cli.evaluate import evaluate
from ncg_cli.explain import explain
from ncg_cli.inspect import inspect
from ncg_cli.predict import predict
from ncg_cli.reproduce import reproduce
from ncg_cli.score import score
from ncg_cli.serve import serve
from ncg_cli.train import train
from ncg_cli.ui import ui

app = typer.Typer(
    help="Image classifiers that can be told things.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (train, predict, score, ask, explain, ui, serve, inspect, calibrate, reproduce):
    app.command()(command)
app.command("eval")(evaluate)
app.add_typer(graph.app, name="graph")


def _start_quickly() -> None:
    """These save up to a quarter of a short run: imports make little garbage, and answering needs no BLAS threads."""
    gc.set_threshold(20_000)
    atexit.register(_skip_last_collection)
    if sys.argv[1:2] in (["predict"], ["ask"], ["explain"]):
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def _skip_last_collection() -> None:
    if "triton" not in sys.modules:  # torch imports it, and it would print its objects as leaks.
        gc.freeze()


def main() -> None:
    _start_quickly()
    try:
        app()
    except Exception as error:
        from ncg_cli.terminal import explain_failure

        sys.exit(explain_failure(error))
