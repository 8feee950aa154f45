"""What it would take for the runner-up to be the answer, as fields and as a sentence."""

from ncg_sdk.arrays import Floats
from ncg_sdk.effects.search import Found, GaveUp, Search
from ncg_sdk.effects.trials import Trials
from ncg_sdk.graph import Graph
from ncg_sdk.interventions import excluded_labels, hard
from ncg_sdk.names import listing
from ncg_sdk.prediction import Counterfactual, Label
from ncg_sdk.text import percent


def counterfactual(trials: Trials, probabilities: Floats, runner_up: Label) -> Counterfactual:
    graph = trials.graph
    result = Search(trials, probabilities, graph.labels.index(runner_up.id)).run()
    if isinstance(result, Found):
        return _found(graph, result, int(probabilities.argmax()), runner_up)
    priors = "the other priors" if hard(trials.given) else "priors"
    if isinstance(result, GaveUp):
        reason = (
            f"The search for {priors} that would give the runner-up, {runner_up.name}, reached its limit. "
            f"It would take at least {result.size}, if any would."
        )
        return Counterfactual(runner_up.id, runner_up.name, "undecided", reason)
    reason = f"No change of {priors} would give the runner-up, {runner_up.name}."
    return Counterfactual(runner_up.id, runner_up.name, "none", reason)


def _found(graph: Graph, found: Found, answer: int, runner_up: Label) -> Counterfactual:
    changes = found.changes.items()
    rules_out = any(answer in excluded_labels(graph, prior, value) for prior, value in changes)
    stated = listing([f"{graph.concepts[prior].name}={value:g}" for prior, value in changes])
    loser = graph.concepts[graph.label_nodes[answer]].name
    how = f"by ruling out {loser}" if rules_out else f"by moving the scores: {loser} is still allowed"
    return Counterfactual(
        runner_up.id,
        runner_up.name,
        "found",
        f"Stating {stated} would give the runner-up, {runner_up.name} ({percent(found.probability)}), {how}.",
        {graph.concepts[prior].id: value for prior, value in changes},
        found.probability,
        rules_out,
    )
