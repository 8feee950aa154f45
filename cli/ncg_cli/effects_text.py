"""Effects, laid out for a terminal."""

import shlex
from collections.abc import Iterator

from ncg_cli.prediction_text import given
from ncg_cli.terminal import columns
from ncg_sdk.effects.average import AverageEffects
from ncg_sdk.graph import Graph
from ncg_sdk.prediction import Effect, Effects

_FIGURES = ["effect", "if false", "if true", "on logit"]


def effects_lines(effects: Effects, do: dict[str, float], graph: Graph, top: int) -> Iterator[str]:
    yield ""
    if effects.concepts:
        yield f"  Effects on the score of {effects.name}, now {effects.score:.4f}:"
        rows = [[effect.name, *_figures(effect)] for effect in effects.concepts[:top]]
        yield from columns([["concept", *_FIGURES], *rows], "<>>>>")
        yield from _left_out(len(effects.concepts) - top)
    else:
        yield f"  No concept lies above {effects.name}, so none has an effect on it."
    yield ""
    if effects.runner_up is None:
        yield "  Only one label is left, so there is no runner-up."
        return
    yield f"  {effects.runner_up.reason}"
    if changes := effects.runner_up.changes:
        facts = (shlex.quote(f"{graph.spelling(graph.index[id])}={value:g}") for id, value in (do | changes).items())
        yield f"    To see it, use --do {' --do '.join(facts)}"


def average_lines(folder: str, averages: AverageEffects, graph: Graph, top: int) -> Iterator[str]:
    images = f"{averages.images:,} image{'s' * (averages.images != 1)}"
    yield f"{given(folder, averages.do, graph)}: average effects on the labels' scores over {images}"
    if not (pairs := averages.ranked()):
        yield "  No concept lies above a label, so none has an effect."
        return
    rows = [[label.name, effect.name, *_figures(effect)] for label, effect in pairs[:top]]
    yield from columns([["label", "concept", *_FIGURES], *rows], "<<>>>>")
    yield from _left_out(len(pairs) - top)


def _figures(effect: Effect) -> list[str]:
    return [f"{effect.effect:+z.4f}", f"{effect.if_false:.4f}", f"{effect.if_true:.4f}", f"{effect.logit_effect:+z.2f}"]


def _left_out(count: int) -> Iterator[str]:
    if count > 0:
        yield f"  And {count:,} weaker. --top shows more, and --json all."
