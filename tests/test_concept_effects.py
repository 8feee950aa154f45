"""Effects of concepts on labels, against single interventions; and the way to the runner-up, against brute force."""

import asyncio
import csv
import json
import random
from collections import Counter
from itertools import product

import msgspec
import numpy as np
import pytest
import torch

import ncg_sdk
from helpers import COLOURS, ncg, paint
from ncg_sdk import AverageEffects, Concept, Effect, Graph, Label, NcgError
from ncg_sdk.effects import search, spreadsheet
from ncg_sdk.effects.average import LabelEffects
from ncg_sdk.effects.experiment import Experiment
from ncg_sdk.effects.runner_up import counterfactual
from ncg_sdk.effects.search import Search
from ncg_sdk.effects.trials import Trials
from ncg_sdk.interventions import as_arrays, hard
from ncg_sdk.runtime import Reasoning
from strategies import agreeing_labels
from test_network import KINDS, WIDTH, random_reasoner

NAVY, GREEN = paint(COLOURS["Cool/Blue/navy"], seed=99), paint(COLOURS["Cool/green"], seed=99)


def random_trials(seed):
    """Several roots and parents, labels above labels, weights of both signs, each recipe, and a statement or two."""
    chance = random.Random(seed)
    upper, size = chance.randint(3, 7), chance.randint(9, 14)
    parents = [chance.sample(range(min(n, upper)), min(n, chance.randint(n >= upper, 3))) for n in range(size)]
    inner = set().union(*parents)
    graph = Graph(
        [Concept(f"c{n}", parents=tuple(f"c{parent}" for parent in parents[n])) for n in range(size)],
        [f"c{n}" for n in range(size) if n not in inner or chance.random() < 0.15],
    )
    given = {chance.randrange(size): chance.choice([0.0, 1.0, 0.2, 0.9]) for _ in range(chance.randint(0, 2))}
    network = random_reasoner(graph, KINDS[seed % len(KINDS)], lowest_weight=-1).double()

    def reasoner(*inputs):
        return Reasoning(*(output.numpy() for output in network(*(torch.tensor(x).double() for x in inputs))))

    features = np.array([chance.gauss(0, 2) for _ in range(WIDTH)])
    return Trials(graph, reasoner, features, given if agreeing_labels(graph, given) else {})


def reason(trials, changes):
    rows = [trials.given | change for change in changes]
    return trials.reasoner(np.tile(trials.features, (len(rows), 1)), *as_arrays(trials.graph, rows))


def every_change(trials):
    priors = [prior for prior in trials.graph.priors.tolist() if prior not in hard(trials.given)]
    choices = product([None, 0.0, 1.0], repeat=len(priors))
    return [{p: value for p, value in zip(priors, values, strict=True) if value is not None} for values in choices]


@pytest.mark.parametrize("seed", range(24))
def test_shared_trials_equal_one_intervention_at_a_time_and_the_rest_have_no_effect(seed):
    trials = random_trials(seed)
    graph, nodes = trials.graph, range(len(trials.graph.concepts))
    false, true = (reason(trials, [{node: value} for node in nodes]).logits for value in (0.0, 1.0))
    experiment = Experiment(graph, graph.label_nodes.tolist())
    ranked = experiment.ranked(experiment.measure(trials))
    for label in graph.label_nodes:
        effects = {graph.index[effect.id]: effect for effect in ranked.get(label, ())}
        strengths = [abs(effect.effect) for effect in effects.values()]
        assert strengths == sorted(strengths, reverse=True)
        for cause in set(nodes) - {label}:
            low, high = torch.tensor([false[cause, label], true[cause, label]]).sigmoid().tolist()
            expected = (high - low, low, high, true[cause, label] - false[cause, label])
            got = msgspec.structs.astuple(effects[cause])[2:] if cause in effects else (0, low, low, 0)
            assert got == pytest.approx(expected, abs=1e-9)


def test_the_search_agrees_with_trying_every_change_of_the_priors():
    seen = Counter()
    for seed in range(150):
        trials = random_trials(seed)
        changes = every_change(trials)
        outcomes = reason(trials, changes).probabilities
        winners, answer = np.where(outcomes.any(1), outcomes.argmax(1), -1), outcomes[0].argmax()
        for goal in set(agreeing_labels(trials.graph, trials.given)) - {answer}:
            found, working = Search(trials, outcomes[0], goal).run(), np.flatnonzero(winners == goal)
            if not len(working):
                assert found is None, seed
                seen["none"] += 1
                continue
            fewest = min(len(changes[row]) for row in working)
            best = max(outcomes[row, goal] for row in working if len(changes[row]) == fewest)
            assert changes.index(found.changes) in working, seed
            assert (len(found.changes), found.probability) == (fewest, pytest.approx(best)), seed
            seen[min(fewest, 3)] += 1
            seen["by scores alone"] += answer in agreeing_labels(trials.graph, found.changes)
    assert min(seen[kind] for kind in ("none", 1, 2, 3, "by scores alone")) >= 10, seen


def tug_of_war(priors, needed):
    """Two labels under the same priors, of which any `needed` make the second win. Also lists each batch's size."""
    names, batches = tuple(f"p{n}" for n in range(priors)), []
    graph = Graph([*map(Concept, names), Concept("a", parents=names), Concept("b", parents=names)], ["a", "b"])

    def reasoner(features, mask, values):
        batches.append(len(features))
        b = 1 / (1 + np.exp(needed - 0.5 - values.sum(1)))
        return Reasoning(np.stack([1 - b, b], axis=1), *[mask] * 4)

    return counterfactual(Trials(graph, reasoner, np.zeros(1), {}), np.array([0.9, 0.1]), Label("b", "b", 0.1)), batches


def test_a_change_that_only_moves_the_scores_says_so():
    result, _ = tug_of_war(priors=5, needed=4)
    assert (result.outcome, list(result.changes.values()), result.rules_out_answer) == ("found", [1] * 4, False)
    assert "a is still allowed" in result.reason
    assert tug_of_war(priors=5, needed=6)[0].outcome == "none"


def test_a_search_that_would_not_end_stops_at_its_limit_and_does_not_claim_none():
    result, batches = tug_of_war(priors=30, needed=15)
    assert (result.outcome, result.changes, sum(batches)) == ("undecided", {}, search.MOST_TRIALS)
    assert "at least 3" in result.reason  # All 30 single priors and 435 pairs fit within the limit.


def test_all_of_imagenets_effects_take_a_few_dozen_trials():
    graph, rows = Graph.load("imagenet"), []

    def reasoner(features, mask, values):
        rows.extend(mask)
        return Reasoning(*[values] * 5)

    Experiment(graph, graph.label_nodes.tolist()).measure(Trials(graph, reasoner, np.zeros(1), {}))
    assert len(rows) <= 3 * len(graph.levels)


def score(model, prediction, label, do):
    return next(step.after.score for step in model.intervene(prediction, do, trace="all").trace if step.id == label)


@pytest.mark.parametrize(("do", "label"), [({}, None), ({"Blue": 1}, None), ({"Warm": 1, "Red": 0.3}, "SKY-blue")])
def test_a_bundles_effects_are_what_do_gives(colour_model, do, label):
    prediction = colour_model.predict(NAVY, do, effects=label is None, effects_on=label)
    effects = prediction.effects
    assert (effects.id, effects.score) == (
        "sky blue" if label else "navy",
        score(colour_model, prediction, effects.id, do),
    )
    assert {"Cool", "Blue"} <= {effect.id for effect in effects.concepts}
    # A masked label has a score too, but `do` refuses statements that leave no label at all.
    for effect in effects.concepts:
        for value, got in [(0, effect.if_false), (1, effect.if_true)]:
            try:
                expected = score(colour_model, prediction, effects.id, do | {effect.id: value})
            except ncg_sdk.ConflictError:
                continue
            assert got == pytest.approx(expected, abs=1e-5)


def test_the_changes_give_the_runner_up_whatever_top_is(colour_model):
    first = colour_model.predict(GREEN, {"Warm": 0}, top=1, effects=True)
    way = first.effects.runner_up
    assert (way.id, way.rules_out_answer) == (colour_model.intervene(first, first.do).labels[1].id, True)
    again = colour_model.intervene(first, first.do | way.changes).labels[0]
    assert (again.id, again.probability) == (way.id, pytest.approx(way.probability, abs=1e-5))
    assert colour_model.intervene(first, {"navy": 1}, effects=True).effects.runner_up is None


def test_nothing_is_measured_unless_asked(colour_model):
    rows, runtime = [], colour_model.runtime
    counted = runtime._replace(reasoner=lambda features, *do: rows.extend(features) or runtime.reasoner(features, *do))
    with ncg_sdk.Model(colour_model.bundle, counted) as model:
        assert (model.predict(NAVY).effects, len(rows)) == (None, 1)


@pytest.mark.parametrize(
    ("options", "words"),
    [({"effects_on": "Blue"}, "not one. Try navy, sky blue"), ({"effects": "navy"}, "effects_on names a label")],
)
def test_a_bad_choice_of_label_says_what_to_give(colour_model, options, words):
    with pytest.raises(NcgError, match=words):
        colour_model.predict(NAVY, **options)


@pytest.mark.parametrize("do", [{}, {"Blue": 1}, {"navy": 1}])
def test_both_clients_give_what_the_model_does(colour_model, colour_server, do):
    async def asynchronously():
        async with ncg_sdk.connect_async(colour_server.address) as client:
            return await client.intervene(await client.predict(GREEN), do, effects_on="navy")

    with ncg_sdk.connect(colour_server.address) as client:
        assert client.predict(GREEN, do, effects=True) == colour_model.predict(GREEN, do, effects=True)
    assert asyncio.run(asynchronously()) == colour_model.predict(GREEN, do, effects_on="navy")


def test_the_command_prints_effects_and_draws_only_if_asked(colour_bundle, colour_model, tmp_path):
    (tmp_path / "a.jpg").write_bytes(GREEN)
    command = ["explain", "a.jpg", "--bundle", colour_bundle, "--do", "warm=0", "--label", "navy"]
    expected = colour_model.predict(GREEN, {"Warm": 0}, effects_on="navy")
    text, strongest = ncg(*command, cwd=tmp_path).stdout, expected.effects.concepts[0]
    assert f"{strongest.name} {strongest.effect:+.4f} {strongest.if_false:.4f}" in " ".join(text.split())
    assert text.endswith("ruling out green.\n    To see it, use --do Warm=0 --do Blue=1\n")
    assert [file.name for file in tmp_path.iterdir()] == ["a.jpg"]
    result = ncg(*command, "--json", "--output", "why.svg", cwd=tmp_path)
    assert json.loads(result.stdout) == expected.to_dict() | {"image": "a.jpg"}
    assert (tmp_path / "why.svg").is_file()


def test_a_folder_gives_the_mean_of_its_images_and_a_broken_one_fails_alone(colour_bundle, colour_model, tmp_path):
    (tmp_path / "deep").mkdir()
    for name, content in {"a.jpg": NAVY, "broken.jpg": b"junk", "deep/b.jpg": GREEN, "notes.txt": b"hi"}.items():
        (tmp_path / name).write_bytes(content)
    command = ["explain", ".", "--effects", "--bundle", colour_bundle, "--do", "Red=1"]
    result = ncg(*command, "--json", "--output", "effects.csv", cwd=tmp_path)
    report = json.loads(result.stdout)
    assert (result.returncode, report["images"], [f["image"] for f in report["failures"]]) == (1, 2, ["broken.jpg"])
    assert "Error: Cannot read broken.jpg" in result.stderr

    expected = Counter()
    for photo, label in product([NAVY, GREEN], colour_model.graph.labels):
        for effect in colour_model.predict(photo, {"Red": 1}, effects_on=label).effects.concepts:
            expected[label, effect.id] += effect.effect / 2
    printed = {(label["id"], c["id"]): c["effect"] for label in report["labels"] for c in label["concepts"]}
    with (tmp_path / "effects.csv").open(newline="") as file:
        saved = {(row["label_id"], row["concept_id"]): float(row["effect"]) for row in csv.DictReader(file)}
    assert printed == saved == pytest.approx(dict(expected), abs=1e-5)

    table = ncg(*command, "--top", 1, cwd=tmp_path).stdout.splitlines()
    label, concept = strongest = max(printed, key=lambda pair: abs(printed[pair]))
    assert " ".join(table[2].split()).startswith(f"{label} {concept} {printed[strongest]:+.4f}")
    assert f"And {len(printed) - 1} weaker" in table[3]


def test_an_average_of_nothing_is_refused(colour_model, tmp_path):
    with pytest.raises(NcgError, match="no images in"):
        ncg_sdk.average_effects(colour_model, tmp_path)
    with pytest.raises(NcgError, match="No image could be read"):
        ncg_sdk.average_effects(colour_model, [b"junk"])


def test_a_table_keeps_names_as_text_and_replaces_no_other_file(tmp_path):
    label = LabelEffects("=1+1", "@a", (Effect("+b", "-c", -0.5, 0.75, 0.25, -2.0),))
    averages, path = AverageEffects(1, (), {}, "", (label,)), tmp_path / "effects.csv"
    path.write_text("mine")
    with pytest.raises(NcgError, match="--force"):
        spreadsheet.save(averages, path)
    spreadsheet.save(averages, path, replace=True)
    spreadsheet.save(averages, path)
    assert path.read_text().splitlines()[1:] == ["'=1+1,'@a,'+b,'-c,-0.5,0.75,0.25,-2.0"]
