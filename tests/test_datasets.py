"""Listing labelled images. Nothing here opens one, so the files are empty."""

import os
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ncg_sdk.errors import DataError
from ncg_sdk.graph import Graph
from ncg_sdk.progress import Progress
from ncg_training.datasets import Split, label_indices, read_dataset, read_splits

MANIFEST = "path,label,split,group\ncats/1.jpg,cat,train,a\n2.jpg,dog,train,a\n3.jpg,cat,val,b\n"


class Notes(list, Progress):
    note = list.append


def touch(root, *files):
    for file in files:
        (root / file).parent.mkdir(parents=True, exist_ok=True)
        (root / file).touch()


def listed(root, split):
    return [path.relative_to(root).as_posix() for path in split.paths]


def manifest(folder, text, notes=None):
    (folder / "images.csv").write_bytes(text.encode())
    return read_dataset(folder / "images.csv", Notes() if notes is None else notes)


def test_anything_that_may_be_an_image_is_listed_in_order(tmp_path):
    files = ["black cat/B.JPG", "black cat/a.dat", "black cat/no extension", "собака/犬.heic"]
    touch(tmp_path, *reversed(files))
    dataset = read_dataset(tmp_path)
    assert listed(tmp_path, dataset.train) == files
    assert dataset.train.labels == ["black cat"] * 3 + ["собака"]
    assert dataset.val is None and dataset.test is None


def test_only_system_junk_is_dropped_silently(tmp_path):
    touch(tmp_path, "cat/1.jpg", "cat/._1.jpg", "cat/Thumbs.db", ".DS_Store", "__MACOSX/cat/1.jpg")
    notes = Notes()
    assert listed(tmp_path, read_dataset(tmp_path, notes).train) == ["cat/1.jpg"]
    assert notes == []

    touch(tmp_path, "cat/1.XML", "loose.jpg", "cat/.cache/1.jpg", "annotations/all.json")
    dataset = read_dataset(tmp_path, notes)
    assert listed(tmp_path, dataset.train) == ["cat/1.jpg"]
    assert dataset.places == [("cat",)]
    assert all(name in " ".join(notes) for name in ["1.XML", "loose.jpg", ".cache", "annotations"])


def test_an_empty_class_is_named_and_kept(tmp_path):
    touch(tmp_path, "cat/1.jpg", "dog/.DS_Store")
    notes = Notes()
    assert read_dataset(tmp_path, notes).places == [("cat",), ("dog",)]
    assert "No training images for dog" in notes[0]


@pytest.mark.skipif(os.name != "posix", reason="Needs links and pipes.")
def test_links_are_followed_but_not_in_circles(tmp_path):
    root = tmp_path / "data"
    touch(tmp_path, "data/cat/1.jpg", "elsewhere/2.jpg")
    links = {
        "dog": "../elsewhere",
        "a": "cat",
        "cat/up": "../..",
        "cat/here": ".",
        "cat/gone": "x",
        "cat/self": "self",
    }
    for link, target in links.items():
        (root / link).symlink_to(target)
    os.mkfifo(root / "cat/pipe.jpg")
    notes = Notes()
    assert listed(root, read_dataset(root, notes).train) == ["cat/1.jpg", "cat/gone", "cat/self", "dog/2.jpg"]
    assert all(name in " ".join(notes) for name in ["a, cat/here, cat/up", "pipe.jpg"])


@pytest.mark.parametrize("wrapper", ["", "unzipped/"])
def test_splits_are_not_concepts(tmp_path, wrapper):
    touch(tmp_path, *(wrapper + file for file in ["Train/cat/1.jpg", "valid/pets/cat/2.jpg", "test/cat/3.jpg"]))
    dataset = read_dataset(tmp_path)
    assert [split.paths[0].name for split in (dataset.train, dataset.val, dataset.test)] == [
        "1.jpg",
        "2.jpg",
        "3.jpg",
    ]
    assert dataset.places == [("cat",)]


@pytest.mark.parametrize("names", [("training_set", "dev", "test_set"), ("train2017", "val2017", "Test Images")])
def test_splits_are_known_by_their_usual_names(tmp_path, names):
    touch(tmp_path, *(f"{name}/cat/1.jpg" for name in names))
    dataset = read_dataset(tmp_path)
    assert [split.paths for split in (dataset.train, dataset.val, dataset.test)] == [
        [tmp_path / name / "cat/1.jpg"] for name in names
    ]


def test_held_out_splits_can_be_read_without_a_training_split(tmp_path):
    touch(tmp_path, "val/cat/1.jpg", "test/dog/2.jpg")
    (tmp_path / "a.csv").write_text("path,label,split\nval/cat/1.jpg,cat,val\ntest/dog/2.jpg,dog,test")
    for source in (tmp_path, tmp_path / "a.csv"):
        dataset = read_splits(source)
        assert (dataset.train.labels, dataset.val.labels, dataset.test.labels) == ([], ["cat"], ["dog"])


def test_a_train_among_vehicles_is_a_label(tmp_path):
    touch(tmp_path, "train/1.jpg", "bus/1.jpg")
    assert read_dataset(tmp_path).train.labels == ["bus", "train"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["1.jpg"], "no labelled images"),
        (["val/cat/1.jpg", "test/cat/1.jpg"], "no train split"),
        (["train/cat/1.jpg", "val/cat/1.jpg", "valid/cat/1.jpg"], "are the val split"),
    ],
)
def test_an_unusable_folder_is_refused(tmp_path, files, message):
    touch(tmp_path, *files)
    with pytest.raises(DataError, match=message):
        read_dataset(tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        MANIFEST,
        "\ufeffPets;May\r\n\r\n" + MANIFEST.replace(",", " ; ").replace("\n", "\r\n;;;\r\n").replace("/", "\\"),
        MANIFEST.replace("path,label,split", "File Name,Class,SPLIT").replace("cat,val", "Cat,Validation"),
    ],
)
def test_a_csv_works_in_place_of_folders(tmp_path, text):
    dataset = manifest(tmp_path, text)
    assert dataset.train == Split([tmp_path / "cats/1.jpg", tmp_path / "2.jpg"], ["cat", "dog"], ["a", "a"])
    assert dataset.val == Split([tmp_path / "3.jpg"], ["cat"], ["b"])
    assert dataset.test is None


def test_rows_without_a_group_are_not_one_group(tmp_path):
    assert len(set(manifest(tmp_path, "path,label,group\n1.jpg,cat,\n2.jpg,cat,").train.groups)) == 2


@pytest.mark.parametrize(
    ("typed", "read"),
    [
        (["red fox", "Red_Fox.", "red\u200b  fox\0", "red\xa0fox"], ["red fox"] * 4),
        (["7", "7.0", "7.05"], ["7", "7", "7.05"]),
        (["1", "-1", "A", "A-", "A+", "-", "."], ["1", "-1", "A", "A-", "A+", "-", "."]),
    ],
)
def test_spellings_are_merged_only_where_they_mean_the_same(tmp_path, typed, read):
    assert manifest(tmp_path, "path,label\n" + "".join(f"1.jpg,{label}\n" for label in typed)).train.labels == read


@pytest.mark.parametrize("nothing", ["", "#N/A", "NULL"])
def test_an_unlabelled_row_is_reported(tmp_path, nothing):
    notes = Notes()
    assert manifest(tmp_path, f"path,label\n1.jpg,{nothing}\n2.jpg,cat", notes).train.labels == ["cat"]
    assert "line 2" in notes[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1.jpg,cat", "path and label, but has 'a', 'b'"),
        (MANIFEST + "4.jpg,cat,tset", "Line 5 .*'tset'"),
    ],
)
def test_a_faulty_csv_is_refused(tmp_path, text, message):
    with pytest.raises(DataError, match=message):
        manifest(tmp_path, text)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from(["", "path,label\n", MANIFEST]),
    st.lists(st.sampled_from([*'a,,;\n\r"\x00/ ', "val", "path"])),
)
def test_any_csv_gives_a_dataset_or_our_error(tmp_path_factory, start, pieces):
    try:
        train = manifest(tmp_path_factory.getbasetemp(), start + "".join(pieces)).train
    except DataError:
        return
    assert len(train.paths) == len(train.labels) > 0 and all(train.labels)


def indices(graph, *labels):
    return label_indices(Graph.load(graph), Split([Path()] * len(labels), list(labels))).tolist()


def test_labels_match_by_id_name_or_synonym():
    assert indices("bird", "macaw", "Black_Grouse", "n01796340", "n01806567-quail", "african gray") == [
        7,
        0,
        1,
        4,
        6,
    ]


@pytest.mark.parametrize(
    ("label", "message"),
    [
        ("crane", "n03126707.*n02012849"),
        ("unicorn", "lacks the label 'unicorn'"),
        ("dog", "dog above its labels"),
    ],
)
def test_a_label_that_is_not_one_label_is_named(label, message):
    with pytest.raises(DataError, match=message):
        indices("imagenet", "macaw", label)
