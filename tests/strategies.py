"""Random graphs and interventions for property-based tests."""

from hypothesis import strategies as st

from ncg_sdk import Concept, Graph


@st.composite
def dags(draw, most=12):
    """Any DAG: several roots and parents, uneven depth, labels above labels, concepts in any order."""
    size = draw(st.integers(2, most))
    parents = [draw(st.sets(st.integers(0, child - 1), max_size=3)) if child else set() for child in range(size)]
    inner = set().union(*parents)
    labels = [node for node in range(size) if node not in inner or draw(st.integers(0, 4)) == 0]
    concepts = [Concept(f"c{node}", parents=tuple(f"c{p}" for p in sorted(parents[node]))) for node in range(size)]
    return Graph(draw(st.permutations(concepts)), [f"c{node}" for node in draw(st.permutations(labels))])


def statements(graph, values=(0.0, 1.0), most=4):
    """Values by concept index. They may conflict."""
    return st.dictionaries(st.integers(0, len(graph.concepts) - 1), st.sampled_from(values), max_size=most)


def agreeing_labels(graph, told):
    """By the definition: the labels whose lineage holds every true concept and no false one."""
    return [
        label
        for label, node in enumerate(graph.label_nodes)
        if all((concept in graph.lineage(node)) == value for concept, value in told.items() if value in (0, 1))
    ]
