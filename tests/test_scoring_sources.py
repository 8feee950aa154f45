"""Folders, patterns, shards and manifests, as people really have them."""

import io
import os
import tarfile
import tracemalloc
from contextlib import suppress

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import COLOURS, paint
from ncg_sdk import NcgError
from ncg_sdk.errors import DataError
from ncg_sdk.scoring import score, shards
from ncg_sdk.scoring.inputs import in_chunks
from ncg_sdk.scoring.manifests import with_cell
from ncg_sdk.scoring.sources import Sources
from scoring_helpers import Notes, read_rows

GREEN, NAVY = paint(COLOURS["Cool/green"]), paint(COLOURS["Cool/Blue/navy"])


@pytest.fixture
def scored(colour_bundle, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def scored(source, **options):
        score(source, colour_bundle, "scores.jsonl", overwrite=True, **options)
        return read_rows(tmp_path / "scores.jsonl")

    return scored


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)


def tar_of(members, compression=""):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode=f"w:{compression}") as tar:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname, content = tarfile.SYMTYPE, content, b""
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return file.getvalue()


def parquet_of(**columns):
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file)
    return file.getvalue()


def outcomes(rows):
    return [(row.get("image"), row.get("label", "failed")) for row in rows]


def test_a_folder_as_people_have_them(scored, tmp_path):
    junk = dict.fromkeys([".DS_Store", "._b.JPG", "__MACOSX/b.JPG", "a/Thumbs.db", "notes.txt", ".cache/c.jpg"], NAVY)
    write(tmp_path, {"b.JPG": GREEN, "z/y/no extension": NAVY, "a/x.png": GREEN, **junk})
    (tmp_path / "a/loop").symlink_to(tmp_path)
    (tmp_path / "a/gone.jpg").symlink_to("nowhere")
    os.mkfifo(tmp_path / "pipe.jpg")
    notes = Notes()
    expected = [("b.JPG", "green"), ("a/gone.jpg", "failed"), ("a/x.png", "green"), ("z/y/no extension", "navy")]
    assert outcomes(scored(".", progress=notes)) == expected
    assert all(name in notes.text for name in ("notes.txt", ".cache", "a/loop", "pipe.jpg"))
    assert outcomes(scored(".")) == expected  # The first run's output now lies among the images.


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("p/*.jpg", ["p/1.jpg"]),
        ("p/*", ["p/1.jpg", "p/a/2.jpg", "p/a/b/3.jpg", "p/a/b/4.png"]),
        ("**/*.jpg", ["[x]/5.jpg", "p/1.jpg", "p/a/2.jpg", "p/a/b/3.jpg"]),
        ("p/**/b/*.png", ["p/a/b/4.png"]),
        ("[x]", ["[x]/5.jpg"]),
        ("*.csv", ["one", "two"]),
        ("**/*.csv", ["one", "two", "three"]),
        ("**/b", ["p/a/b/3.jpg", "p/a/b/4.png"]),
    ],
)
def test_patterns(tmp_path, monkeypatch, pattern, expected):
    monkeypatch.chdir(tmp_path)
    write(tmp_path, dict.fromkeys(["p/1.jpg", "p/a/2.jpg", "p/a/b/3.jpg", "p/a/b/4.png", "p/x.txt", "[x]/5.jpg"], b""))
    write(tmp_path, {"1.csv": b"image\none", "2.csv": b"image\ntwo", "p/a/b/3.csv": b"image\nthree"})
    (tmp_path / "p/a/b/loop").symlink_to("..")
    assert [item.name for item in Sources([pattern])] == expected


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("missing", "There is no 'missing'"),
        ("*.png", r"no images in \*\.png"),
        ("texts", "no images in texts. Left out .*texts/a.txt"),
        ("texts.tar", "no images in texts.tar"),
        ("headless.csv", "needs a header with the column image, but has 'a.jpg'"),
        ("wide.csv", "Line 3 .* has 2 cells"),
        ("latin.csv", "not UTF-8"),
        ("text.parquet", "Cannot read .* as Parquet"),
        ("numbers.parquet", "does not hold text"),
    ],
)
def test_a_bad_source_is_refused_with_the_cause(scored, tmp_path, source, cause):
    write(tmp_path, {"texts/a.txt": b"", "texts.tar": tar_of({"a.txt": b"a"}), "headless.csv": b"a.jpg\nb.jpg"})
    write(tmp_path, {"wide.csv": b"image\na.jpg\nb,c.jpg\nd.jpg", "latin.csv": b"image\ncaf\xe9.jpg"})
    write(tmp_path, {"text.parquet": b"image", "numbers.parquet": parquet_of(image=[1])})
    with pytest.raises(DataError, match=cause):
        scored(source)
    assert not list(tmp_path.glob("scores*"))


@pytest.mark.parametrize("compression", ["", "gz", "bz2", "xz"])
def test_a_shard_is_read_in_place(scored, tmp_path, monkeypatch, compression):
    monkeypatch.setattr(shards, "MAX_BYTES", 2**20)
    name = f"shards/0.tar.{compression}".rstrip(".")
    side_files = {"1.cls": b"7", "1.json": b"{}", "._1.jpg": b"junk"}
    members = {"./1.jpg": GREEN, **side_files, "../2.jpg": NAVY, "3.jpg": b"<html>", "4.jpg": "1.jpg"}
    write(tmp_path, {name: tar_of(members | {"5.jpg": bytes(2**20 + 1), "6.jpg": NAVY}, compression)})
    rows = scored("shards")
    assert [row["image"] for row in rows] == [f"{name}/{member}.jpg" for member in (1, "../2", 3, 4, 5, 6)]
    assert [row.get("label") for row in rows] == ["green", "navy", None, None, None, "navy"]
    for row, cause in zip(rows[2:5], ["it is not an image", "it is a link", "it is over 1 MiB"], strict=True):
        assert row["error"].startswith(f"Cannot read {row['image']}: {cause}")
    assert {path.name for path in tmp_path.rglob("*")} == {"shards", name.removeprefix("shards/"), "scores.jsonl"}


@pytest.mark.parametrize(("compression", "kept"), [("", 0), ("", 100), ("", 700), ("gz", 0)])
def test_a_shard_that_is_cut_short_says_so_and_the_next_is_read(scored, tmp_path, compression, kept):
    whole = tar_of({"1.jpg": GREEN, "2.jpg": NAVY}, compression)
    cut = whole[:-4] if compression else whole[: whole.index(b"2.jpg") + kept]
    write(tmp_path, {"a.tar": cut, "b.tar": b"not a tar", "c.tar": whole})
    rows = scored("*.tar")
    assert outcomes(rows)[0] == ("a.tar/1.jpg", "green")
    assert outcomes(rows)[-4:-1] == [("a.tar", "failed"), ("b.tar", "failed"), ("c.tar/1.jpg", "green")]
    assert "cut short" in rows[-4]["error"]


@pytest.mark.parametrize("compression", ["", "gz"])
def test_images_after_a_shards_end_mark_are_not_lost_in_silence(scored, tmp_path, compression):
    write(tmp_path, {"a.tar": tar_of({"1.jpg": GREEN}, compression) + tar_of({"2.jpg": NAVY}, compression)})
    rows = scored("a.tar")
    assert outcomes(rows) == [("a.tar/1.jpg", "green"), ("a.tar", "failed")]
    assert "more follows its end mark" in rows[1]["error"]


def test_each_row_of_a_manifest_has_its_own_fate(scored, tmp_path):
    write(tmp_path, {"lists/in/green.jpg": GREEN, "navy.jpg": NAVY})
    os.mkfifo(tmp_path / "lists/pipe.jpg")
    cases = [
        ("in/green.jpg", "", "crimson=0"),
        ("in/green.jpg", "", "crimson=0"),
        ("in\\green.jpg", "warm=1; scarlet=no", "Warm=1; crimson=0; scarlet=0"),
        ("../navy.jpg", '"warm=0, sky blue=0.25"', "Warm=0; sky blue=0.25; crimson=0"),
        (tmp_path / "navy.jpg", '"{""cool"": true}"', "Cool=1; crimson=0"),
        ("in/green.jpg", "purple=1", "There is no concept 'purple'"),
        ("in/green.jpg", "crimson=1", "crimson=0 and crimson=1 contradict"),
        ("in/green.jpg", '"cool=0,8"', "'0,8' is not a value"),
        ("missing.jpg", "", "Cannot read missing.jpg: No such file"),
        ("pipe.jpg", "", "Cannot read pipe.jpg: it is a pipe"),
        ("", "cool=1", "Line 12 of"),
    ]
    (tmp_path / "lists/all.csv").write_text("image,do\n" + "".join(f"{image},{do}\n" for image, do, _ in cases))
    rows = scored("lists/all.csv", do={"crimson": 0})
    assert [row.get("image", "") for row in rows] == [str(image) for image, _, _ in cases]
    assert [row["label"] for row in rows[:5]] == ["green", "green", "yellow", "navy", "navy"]
    assert [set(row["do"].split("; ")) for row in rows[:5]] == [set(do.split("; ")) for _, _, do in cases[:5]]
    for row, (_, _, cause) in zip(rows[5:], cases[5:], strict=True):
        assert row["error"].startswith(cause)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", b'\xef\xbb\xbfMarch, all shops;\r\n\r\n File Name ;DO\r\n a.jpg ;"x=1; y=0"\r\n;\r\nb.jpg;\r\n'),
        ("a.TSV", b"id\tpath\tinterventions\n1\ta.jpg\tx=1;y=0\n2\tb.jpg\n"),
        ("a.parquet", parquet_of(image=["a.jpg", "b.jpg"], do=["x=1; y=0", None])),
        ("a.parquet", parquet_of(Path=["a.jpg", "b.jpg"], do=[{"x": 1, "y": 0}, {"x": None}])),
        ("a.parquet", parquet_of(image=["a.jpg", "b.jpg"], do=[["x=1", "y=0"], []])),
        (
            "a.parquet",
            parquet_of(image=["a.jpg", "b.jpg"], do=pa.array([{"x": 1, "y": 0}, {}], pa.map_(pa.string(), pa.int8()))),
        ),
    ],
    ids=["spreadsheet", "tabs", "text", "struct", "list", "map"],
)
def test_manifests_saved_in_other_ways_read_alike(tmp_path, name, content):
    write(tmp_path, {name: content})
    read = [(item.name, with_cell({}, item.do)) for item in Sources([str(tmp_path / name)])]
    assert read == [("a.jpg", {"x": 1, "y": 0}), ("b.jpg", {})]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("March, all shops\nImage\na.jpg\n", ["a.jpg"]),
        ("image\na;1.jpg\nb|2.jpg\n", ["a;1.jpg", "b|2.jpg"]),
        ("image;\na.jpg;\n", ["a.jpg"]),
        ("image;do\na, 1.jpg;\nb, 2.jpg;\n", ["a, 1.jpg", "b, 2.jpg"]),
        ("image,do\na;1.jpg,\nb;2.jpg,\n", ["a;1.jpg", "b;2.jpg"]),
        ("March, all shops\nimage\tdo\na, 1.jpg\tx=1\n", ["a, 1.jpg"]),
    ],
)
def test_a_title_or_a_name_may_hold_another_separator(tmp_path, text, names):
    (tmp_path / "a.csv").write_text(text)
    assert [item.name for item in Sources([str(tmp_path / "a.csv")])] == names


@pytest.mark.parametrize("name", ["long.csv", "long.tar"])
def test_a_long_source_is_never_held_whole(tmp_path, name):
    names = [f"{number:090}.jpg" for number in range(20_000 if name.endswith("csv") else 4000)]
    content = "\n".join(["image", *names]).encode() if name.endswith("csv") else tar_of(dict.fromkeys(names, b""))
    write(tmp_path, {name: content})
    tracemalloc.start()
    try:
        assert sum(len(chunk.inputs) for chunk in in_chunks(Sources([str(tmp_path / name)]))) == len(names)
        assert tracemalloc.get_traced_memory()[1] < 2_000_000
    finally:
        tracemalloc.stop()


PIECES = ["image", "do", "a.jpg", "cool=1", "=", "nan", '{"a": [1]}', "{", *'",;\t|\r\n \0\\/\ufeff']
TEXTS = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=30).map("".join)


@st.composite
def damaged(draw, content):
    """With some bytes changed, and perhaps cut short."""
    changed = bytearray(content)
    for position, byte in draw(
        st.dictionaries(st.integers(0, len(content) - 1), st.integers(0, 255), max_size=4)
    ).items():
        changed[position] = byte
    return bytes(changed[: draw(st.none() | st.integers(0, len(content)))])


FILES = {
    "a.csv": st.binary() | st.builds(str.__add__, st.sampled_from(["", "image,do\n"]), TEXTS).map(str.encode),
    "a.parquet": damaged(parquet_of(image=["a.jpg", None], do=[{"cool": 1.0}, None])),
    "a.tar": damaged(tar_of({"a.jpg": b"a", "é" * 99 + ".jpg": b"b"})[:3072]),
    "a.tgz": damaged(tar_of({"a.jpg": GREEN}, "gz")),
}


@pytest.mark.parametrize("name", FILES)
@settings(max_examples=250)
@given(data=st.data())
def test_any_file_gives_inputs_or_one_of_our_errors(tmp_path_factory, name, data):
    file = tmp_path_factory.getbasetemp() / name
    file.write_bytes(data.draw(FILES[name]))
    sources = Sources([str(file)])
    with suppress(DataError):
        sources.survey()
        for chunk in in_chunks(sources):
            chunk.stamp()
            assert all(item.error or item.path or item.content is not None for item in chunk.inputs)


@settings(max_examples=250)
@given(TEXTS)
def test_any_cell_gives_interventions_or_one_of_our_errors(cell):
    with suppress(NcgError):
        assert all(0 <= value <= 1 for value in with_cell({"cool": 1}, cell).values())
