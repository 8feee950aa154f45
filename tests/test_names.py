import pytest

from ncg_sdk.errors import ConceptError
from ncg_sdk.graph import Graph
from ncg_sdk.names import leading_wnid, listing

IMAGENET = Graph.load("imagenet")


@pytest.mark.parametrize(
    ("typed", "id"),
    [
        ("grouse", "n01795088"),
        ("bird", "n01503061"),
        ("parrot", "n01816887"),
        ("dog", "n02084071"),  # Not the hot dog, whose synonym it is.
        ("N01795545", "n01795545"),
        ("  Black_GROUSE ", "n01795545"),
        ("sulphur crested-cockatoo", "n01819313"),
        ("african gray", "n01817953"),
        ("\uff4d\uff41\uff43\uff41\uff57", "n01818515"),  # Full-width letters.
    ],
)
def test_a_concept_is_found_however_it_is_typed(typed, id):
    assert IMAGENET.concepts[IMAGENET.find(typed)].id == id


def test_an_ambiguous_name_lists_the_candidates():
    with pytest.raises(ConceptError) as caught:
        IMAGENET.find("crane")
    assert "n02012849 (crane, under wading bird)" in str(caught.value)
    assert "n03126707 (crane, under lifting device)" in str(caught.value)


def test_a_misspelt_name_gets_a_suggestion():
    with pytest.raises(ConceptError, match="Did you mean grouse"):
        IMAGENET.find("gruose")


def test_only_a_whole_wnid_leads_a_name():
    names = ["n02085620", "n02085620-Chihuahua", "n020856201", "an02085620"]
    assert [leading_wnid(name) for name in names] == ["n02085620", "n02085620", None, None]


def test_a_long_listing_is_cut_and_counted():
    assert listing(list("abcde"), most=2) == "a, b and 3 more"
