"""Graphs from tables, outlines and nested folders."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ncg_sdk.errors import DataError, GraphError
from ncg_sdk.graph import Graph
from ncg_sdk.progress import Progress
from ncg_training.datasets import label_indices, read_dataset
from ncg_training.graphs import Options, build_graph, training_graph

GROCERY = Path(__file__).parents[2] / "shared/data/grocery"
SHOP = {"Gala": ["Apple"], "Fuji": ["Apple"], "Apple": ["Fruit"], "Kiwi": ["Fruit"], "Leek": ["Veg"]} | {
    "Fruit": ["anything"],
    "Veg": ["anything"],
    "anything": [],
}
RANKS = "Aisle,Kind,Variety\nFruit,Apple,Gala\nFruit,Apple,Fuji\nFruit,Kiwi,\nVeg,Leek,Leek\n"
EDGES = "parent,child\nApple,Gala\nApple,Fuji\nFruit,Apple\nFruit,Kiwi\nVeg,Leek\n"
OUTLINE = "Fruit\n  Apple\n    Gala\n    Fuji\n  Kiwi\nVeg\n  Leek\n"


class Notes(Progress):
    text = ""

    def note(self, message):
        self.text += message + "\n"


def parents(graph):
    return {concept.id: list(concept.parents) for concept in graph.concepts}


def written(file, text):
    file.write_bytes(text.encode())
    return str(file)


def folders(root, *places):
    for place in places:
        (root / place).mkdir(parents=True, exist_ok=True)
        (root / place / "1.jpg").touch()
    return read_dataset(root)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", RANKS),
        (
            "a.csv",
            "Variety,No,Kind,Aisle\nGala,1,Apple,Fruit\nFuji,2,Apple,Fruit\nKiwi,n/a,,Fruit\nLeek,4,,Veg",
        ),
        ("a.CSV", "\ufeffOur shop;;\r\n;;\r\n" + RANKS.replace(",", " ; ").replace("\n", "\r\n\r\n")),
        ("a.csv", "Stock, as of May\n" + RANKS.replace("Fruit,Kiwi", "FRUIT,Kiwi")),
        ("a.tsv", RANKS.replace(",", "\t")),
        ("a.csv", RANKS.replace("Kiwi,", "Kiwi,N/A").replace("Apple,Fuji", "Apple.,Fuji")),
        ("a.csv", RANKS.replace("Variety", "Variety,Notes").replace("Gala", "Gala,sweet")),
        ("a.csv", EDGES),
        ("a.csv", EDGES.replace("Fruit,Kiwi", "\ufeffFruit.,Kiwi") + "NULL,Veg\n"),
        ("a.csv", "sep=;\n" + EDGES.replace(",", ";").replace("parent;child", "Parent;CHILD") + "Veg;Leek\n"),
        ("a.csv", EDGES.replace("parent,child", "broader,narrower")),
        (
            "a.csv",
            "id,name,parent\n1,Gala,Apple\n2,Fuji,Apple\n3,Apple,Fruit\n4,Kiwi,Fruit\n5,Leek,Veg\n6,Veg,",
        ),
        ("a.txt", OUTLINE),
        ("a.txt", "\ufeff# Stock\r\n" + OUTLINE.replace("  ", "\t").replace("\n", " \r\n\r\n")),
        ("a.md", "- Fruit:\n  - Apple\n    * Gala\n    * Fuji\n  - Kiwi\n- Veg:\n  1. Leek"),
        (
            "a.txt",
            "├─ Fruit\n│  ├─ Apple\n│  │  ├─ Gala\n│  │  └─ Fuji\n│  └─ Kiwi\n└─ Veg\n   └─ Leek",
        ),
    ],
)
def test_every_way_to_write_a_taxonomy_gives_the_same_graph(tmp_path, name, text):
    graph = build_graph(written(tmp_path / name, text))
    assert parents(graph) == SHOP
    assert graph.labels == ("Gala", "Fuji", "Kiwi", "Leek")


def test_nested_folders_are_the_taxonomy(tmp_path):
    dataset = folders(tmp_path, "Fruit/Apple/Gala", "Fruit/Apple/Fuji", "Fruit/Kiwi/Kiwi", "Veg/Leek")
    assert parents(training_graph(None, dataset)) == parents(build_graph(str(tmp_path))) == SHOP


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "parent,child\na,b\nb,c\nc,b\nc,d", "cycle: b > c > b"),
        ("a.csv", "parent,child\na,a", "a is its own parent"),
        (
            "a.csv",
            "Name,Kind,Colour\nGala,Apple,red\nFuji,Apple,pink\nChili,Pepper,red",
            "'Colour'.*--column",
        ),
        ("a.csv", "Kind,Name,Text\nApple,Gala,Sweet\nApple,Fuji,Crisp", "Cannot tell which columns"),
        ("a.csv", "Apple,Gala\nApple,Fuji\nPear,Anjou", "start with data"),
        ("a.csv", "parent,child\nMilk,Milk, whole", "Line 2 .* 3 cells"),
        ("a.csv", 'parent,child\na,"b\na,c', "quote"),
        ("a.csv", RANKS + "Dairy,Milk,Milk, whole\nDairy,Milk,Skim", "Line 6 .* 4 cells"),
        ("a.csv", "parent,child\n", "no rows"),
        ("a.txt", "Fruit\n    Apple\n  Kiwi", r"Line 3 .*\(Kiwi\)"),
        ("a.txt", "cat\n dog", r"Line 2 .*\(dog\)"),
        ("a.txt", "Fruit\n  Kiwi\n  kiwi", "Lines 2 and 3 .* kiwi"),
        ("a.txt", "\n", "is empty"),
        ("a.json", '{\r\n"notice": "é",\r\n"labels": ["a",],\r\n"concepts": []}', "trailing comma.* on line 3"),
    ],
)
def test_a_faulty_file_gets_a_message_that_names_the_cause(tmp_path, name, text, message):
    with pytest.raises(GraphError, match=message):
        build_graph(written(tmp_path / name, text))


def test_another_encoding_is_refused_with_the_way_to_save_it(tmp_path):
    (tmp_path / "a.csv").write_text(EDGES, encoding="utf-16")
    with pytest.raises(GraphError, match="CSV UTF-8"):
        build_graph(str(tmp_path / "a.csv"))


def test_columns_are_chosen_by_name(tmp_path):
    file = written(tmp_path / "a.csv", "Name (str),Kind,Colour\nGala,Apple,red\nChili,Pepper,red")
    assert parents(build_graph(file, Options(columns=["colour", "name"]))) == {
        "red": [],
        "Gala": ["red"],
        "Chili": ["red"],
    }
    with pytest.raises(GraphError, match=r"no column 'size'.*'Kind'"):
        build_graph(file, Options(columns=["size"]))


@pytest.mark.parametrize("rows", ["1,Apple,\n2,Gala,1", "2,Gala,1.0\n1,Apple,NaN"], ids=["typed", "from pandas"])
def test_a_table_of_ids_keeps_the_names(tmp_path, rows):
    graph = build_graph(written(tmp_path / "a.csv", f"id,name,parent_id\n{rows}"))
    assert [(c.id, c.name, c.parents) for c in graph.concepts] == [("1", "Apple", ()), ("2", "Gala", ("1",))]


def test_merged_cells_do_not_move_a_label_unnoticed(tmp_path):
    notes = Notes()
    build_graph(written(tmp_path / "a.csv", "parent,child\n,Apple\nApple,Gala\n,Fuji\nEnd"), progress=notes)
    assert "No parent is given on line 4, 5," in notes.text


def test_an_attribute_is_a_second_parent(tmp_path):
    graph = build_graph(written(tmp_path / "a.txt", "bird\n  blackbird\n  crow\nhas a red wing\n  Blackbird"))
    assert graph.labels == ("blackbird", "crow")
    assert parents(graph)["blackbird"] == ["bird", "has a red wing"]


def test_priors_that_share_a_name_stay_apart(tmp_path):
    dataset = folders(tmp_path, "Fruit/Other/Kiwi", "Veg/Other/Leek", "Apple/Apple", "Apple/Gala")
    graph = training_graph(None, dataset)
    above = parents(graph)
    assert (above["Kiwi"], above["Leek"]) == (["Fruit/Other"], ["Veg/Other"])
    assert above["Apple"] == above["Gala"] == ["Apple/"]
    assert [graph.labels[i] for i in label_indices(graph, dataset.train)] == dataset.train.labels


def test_a_folder_with_images_and_subfolders_is_a_label_and_an_ancestor(tmp_path):
    graph = training_graph(None, folders(tmp_path, "dog", "dog/poodle", "cat"))
    assert [graph.labels[i] for i in graph.labels_under(graph.find("dog"))] == ["dog", "poodle"]


def test_two_folders_of_one_name_are_not_merged_into_a_taxonomy(tmp_path):
    with pytest.raises(GraphError, match="Apple/Red, Pepper/Red"):
        training_graph(None, folders(tmp_path, "Apple/Red", "Pepper/Red"))


def test_a_linked_folder_gives_a_label_a_second_parent(tmp_path):
    folders(tmp_path, "Veg/Tomato", "Fruit/Kiwi")
    (tmp_path / "Fruit/Tomato").symlink_to("../Veg/Tomato")
    dataset = read_dataset(tmp_path)
    assert dataset.train.labels == ["Kiwi", "Tomato"]
    assert parents(training_graph(None, dataset))["Tomato"] == ["Veg", "Fruit"]


def test_a_folder_named_after_a_prior_makes_it_a_label(tmp_path):
    graph = training_graph("bird", folders(tmp_path, "Grouse", "macaw"))
    assert graph.labels == (*Graph.load("bird").labels, "n01795088")


def test_a_label_missing_from_the_graph_is_named_before_training(tmp_path):
    with pytest.raises(DataError, match=r"lacks the label 'macau'.*'macaw'"):
        training_graph("bird", folders(tmp_path, "macau"))


def test_the_default_graph_is_imagenet():
    assert training_graph(None, None).labels == Graph.load("imagenet").labels


@pytest.mark.skipif(not GROCERY.is_dir(), reason="The grocery data is not beside this checkout.")
@pytest.mark.parametrize(("source", "priors"), [(None, 20), (str(GROCERY / "classes.csv"), 18)])
def test_grocery(source, priors):
    dataset = read_dataset(GROCERY)
    graph = training_graph(source, dataset)
    assert (len(graph.labels), len(graph.priors)) == (81, priors)
    assert parents(graph)["Granny-Smith"] == ["Apple"]
    for split in (dataset.train, dataset.test):
        assert [graph.labels[i] for i in label_indices(graph, split)] == [path.parent.name for path in split.paths]


PIECES = st.sampled_from([*'ab,,;\t\n\n\r"#-/\x00é', "  ", "\n  ", "anything", "parent", "child", "A"])


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from([("a.csv", ""), ("a.csv", "parent,child\n"), ("a.csv", RANKS), ("a.txt", OUTLINE)]),
    st.lists(PIECES, max_size=25),
)
def test_any_text_gives_a_rooted_graph_or_our_error(tmp_path_factory, start, pieces):
    file = written(tmp_path_factory.getbasetemp() / start[0], start[1] + "".join(pieces))
    try:
        graph = build_graph(file)
    except GraphError:
        return
    assert len(Graph.from_json(graph.to_json()).labels_under(0)) == len(graph.labels)
