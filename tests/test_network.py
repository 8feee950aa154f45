import numpy as np
import onnx
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ncg_sdk import Concept, Graph
from ncg_sdk.beliefs import Taxonomy
from ncg_sdk.graph import MAX_LEVELS
from ncg_sdk.interventions import as_arrays
from ncg_sdk.onnx_runtime import OnnxReasoner
from ncg_sdk.runtime import Reasoning
from ncg_training.network import DenseProposer, LabelProposer, Propagation, Reasoner
from ncg_training.network.runs import SumDown, SumUp
from ncg_training.reasoner_export import export_reasoner
from strategies import agreeing_labels, dags, statements

WIDTH = 6
KINDS = ["labels", "linear", "mlp"]
kinds = st.sampled_from(KINDS)


def random_reasoner(graph, kind, lowest_weight=-0.5):
    torch.manual_seed(0)
    heads = 3 if kind == "mlp" else 1
    weights = torch.empty(len(graph.edges)).uniform_(lowest_weight, 1)
    propagation = Propagation(graph, weights, heads, update=kind == "mlp", noise=1)
    propagation.scale.data.uniform_(0.5, 1.5)
    proposer = (
        LabelProposer(graph, torch.nn.Linear(WIDTH, len(graph.labels)))
        if kind == "labels"
        else DenseProposer(torch.randn(9, WIDTH), len(graph.concepts), heads, hidden=kind == "mlp")
    )
    return Reasoner(graph, proposer, propagation).eval().requires_grad_(False)


def features(rows=1):
    return 4 * torch.randn(rows, WIDTH, generator=torch.Generator().manual_seed(1))


def reason(model, graph, told):
    mask, values = map(torch.tensor, as_arrays(graph, [told]))
    return Reasoning(*(output[0].numpy() for output in model(features(), mask, values)))


@given(dags())
def test_running_totals_sum_exactly_the_labels_under_each_concept(graph):
    under = torch.zeros(len(graph.concepts), len(graph.labels))
    under[tuple(graph.membership.T)] = 1
    assert torch.equal(SumUp(graph)(torch.eye(len(graph.labels))), under)
    assert torch.equal(SumDown(graph)(torch.eye(len(graph.concepts))), under.T)


def test_running_totals_stay_accurate_and_short_on_the_imagenet_graph():
    graph, generator = Graph.load("imagenet"), torch.Generator().manual_seed(0)
    sum_up, labels = SumUp(graph), (5 * torch.randn(len(graph.labels), generator=generator)).softmax(0)
    np.testing.assert_allclose(sum_up(labels), Taxonomy(graph).sum_up(labels.numpy()), atol=1e-6)
    assert len(sum_up.before) < 1.1 * len(graph.concepts)


@given(dags(), kinds, st.data())
def test_reasoning_by_level_equals_a_loop_over_the_nodes(graph, kind, data):
    model, told = random_reasoner(graph, kind), data.draw(statements(graph))
    propagation, proposed = model.propagation, model.propose(features())
    proposals = (proposed.own if kind == "labels" else proposed)[:, 0]
    weight = dict(zip(map(tuple, graph.edges.tolist()), propagation.edge_weights, strict=True))
    states, logits = [], []
    for node, parents in enumerate(graph.parents):
        if node in told:
            states.append(torch.full_like(proposals[node], (2 * told[node] - 1) * 5))
            logits.append(states[node][0])
        else:
            total = proposals[node] + sum(weight[parent, node] * states[parent] for parent in parents)
            states.append(propagation.update(total) if propagation.update else total)
            logits.append(states[node] @ propagation.scale[node])
    np.testing.assert_allclose(reason(model, graph, told).logits, torch.stack(logits), atol=1e-4)


@given(dags(), kinds, st.data())
def test_an_intervention_changes_no_non_descendant(graph, kind, data):
    model, told = random_reasoner(graph, kind), data.draw(statements(graph))
    before, after = reason(model, graph, {}), reason(model, graph, told)
    apart = [node for node in range(len(graph.concepts)) if not told.keys() & set(graph.lineage(node))]
    for name in ("logits", "values", "evidence"):
        np.testing.assert_array_equal(getattr(before, name)[apart], getattr(after, name)[apart])


@given(dags(), kinds, st.data())
def test_no_answer_contradicts_a_hard_intervention(graph, kind, data):
    told = data.draw(statements(graph, values=(0, 1, 0.2, 0.9)))
    probabilities = reason(random_reasoner(graph, kind), graph, told).probabilities
    allowed = agreeing_labels(graph, told)
    assert not np.delete(probabilities, allowed).any()
    assert probabilities.sum() == pytest.approx(1 if allowed else 0, abs=1e-5)


@given(dags(), kinds, st.data())
def test_evidence_and_messages_add_up_to_the_value(graph, kind, data):
    run = reason(random_reasoner(graph, kind), graph, data.draw(statements(graph)))
    received = np.bincount(graph.edges[:, 1], run.messages, minlength=len(graph.concepts))
    np.testing.assert_allclose(run.evidence + received, run.values, atol=1e-4)


@given(dags(), kinds, st.data())
def test_an_unsure_statement_weighs_labels_and_cuts_no_edge(graph, kind, data):
    model, told = random_reasoner(graph, kind), data.draw(statements(graph, values=(0.1, 0.5, 0.8)))
    before, after = reason(model, graph, {}), reason(model, graph, told)
    expected = before.probabilities.astype(float)
    for concept, value in told.items():
        expected *= [value if concept in graph.lineage(node) else 1 - value for node in graph.label_nodes]
    np.testing.assert_allclose(after.probabilities, expected / expected.sum(), atol=1e-5)
    np.testing.assert_array_equal(after.logits, before.logits)


@given(dags())
def test_left_alone_the_graph_answers_as_its_label_classifier(graph):
    model = random_reasoner(graph, "labels")
    expected = model.proposer.classifier(features()).softmax(1)[0]
    np.testing.assert_allclose(reason(model, graph, {}).probabilities, expected, atol=1e-4)


@given(dags())
def test_calling_a_prior_false_raises_no_score_and_true_lowers_none(graph):
    model = random_reasoner(graph, "labels", lowest_weight=0)
    before = reason(model, graph, {}).logits
    for prior in graph.priors.tolist():
        assert (reason(model, graph, {prior: 0}).logits <= before + 1e-4).all()
        assert (reason(model, graph, {prior: 1}).logits >= before - 1e-4).all()


PETS = Graph(
    [
        Concept("animal"),
        Concept("furry"),
        Concept("dog", parents=("animal", "furry")),
        Concept("poodle", parents=("dog",)),
        Concept("cat", parents=("animal", "furry")),
        Concept("frog", parents=("animal",)),
        Concept("newt", parents=("animal",)),
    ],
    ["dog", "poodle", "cat", "frog", "newt"],  # Five, so that they do not fill a CPU's vectors evenly.
)


def test_noise_is_for_training_only():
    model = random_reasoner(PETS, "linear")
    np.testing.assert_array_equal(reason(model, PETS, {}).logits, reason(model, PETS, {}).logits)
    model.train()
    assert (reason(model, PETS, {}).logits != reason(model, PETS, {}).logits).all()


@pytest.mark.parametrize("kind", KINDS)
def test_onnx_agrees_with_torch_and_with_itself_at_every_batch_size(kind, tmp_path):
    model = random_reasoner(PETS, kind)
    export_reasoner(model, WIDTH, tmp_path / "reasoner.onnx")
    exported, rng = OnnxReasoner(tmp_path / "reasoner.onnx"), np.random.default_rng(0)
    for rows in (1, 2, 7, 64):
        for rate in (0, 0.3):
            mask = (rng.random((rows, len(PETS.concepts))) < rate).astype(np.float32)
            values = rng.choice(np.float32([0, 1, 0.3]), mask.shape)
            inputs = 3 * features(rows)  # Large enough to saturate a careless sigmoid.
            expected = model(inputs, torch.tensor(mask), torch.tensor(values))
            together = exported(inputs.numpy(), mask, values)
            alone = zip(
                *map(exported, inputs.numpy()[:, None], mask[:, None], values[:, None], strict=True), strict=True
            )
            for got, wanted, row_by_row in zip(together, expected, alone, strict=True):
                np.testing.assert_allclose(got, wanted, atol=2e-3, rtol=1e-3)
                np.testing.assert_array_equal(got, np.concatenate(row_by_row))


def test_the_shortcut_gives_the_bits_that_the_long_way_does(tmp_path):
    export_reasoner(random_reasoner(PETS, "labels"), WIDTH, path := tmp_path / "reasoner.onnx")
    (choice,) = [node for node in onnx.load(path).graph.node if node.op_type == "If"]
    steps = {branch.name: len(branch.g.node) for branch in choice.attribute}
    assert steps["else_branch"] < steps["then_branch"] / 2
    exported, inputs = OnnxReasoner(path), features(2).numpy()
    short, long = (exported(inputs, *as_arrays(PETS, [{}, neighbour])).row(0) for neighbour in ({}, {0: 1.0}))
    for got, wanted in zip(short, long, strict=True):
        np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize("levels", [1, MAX_LEVELS])
def test_the_flattest_and_the_deepest_graph_export(levels, tmp_path):
    chain = [Concept(f"c{level}", parents=(f"c{level - 1}",) if level else ()) for level in range(levels)]
    graph = Graph([*chain, Concept("other")], [chain[-1].id, "other"])
    model = random_reasoner(graph, "labels")
    export_reasoner(model, WIDTH, tmp_path / "reasoner.onnx")
    exported = OnnxReasoner(tmp_path / "reasoner.onnx")(features().numpy(), *as_arrays(graph, [{0: 0.8}]))
    np.testing.assert_allclose(exported.probabilities[0], reason(model, graph, {0: 0.8}).probabilities, atol=1e-4)
