"""The taxonomy that a dataset's folders imply."""

from ncg_sdk.errors import GraphError
from ncg_sdk.graph import Graph
from ncg_sdk.names import listing
from ncg_sdk.progress import Progress
from ncg_training.datasets import Dataset
from ncg_training.graphs.hierarchy import from_places
from ncg_training.graphs.name_list import from_names
from ncg_training.graphs.options import Options


def from_folders(dataset: Dataset, options: Options, progress: Progress) -> Graph:
    """Nested folders are the graph. Flat ones are linked through WordNet."""
    if dataset.namesakes:
        # Apple/Red and Pepper/Red are two things, and Fruit/Tomato and Vegetables/Tomato are one.
        folders = ["/".join(place) for place in sorted(dataset.namesakes, key=lambda place: place[-1])]
        raise GraphError(
            f"A folder's name is its label, and these share one: {listing(folders)}. "
            "Rename those that differ, and merge those that do not."
        )
    if not dataset.places:
        raise GraphError("The folder has no subfolders to make a graph from. Give it one for each label.")
    if all(len(place) == 1 for place in dataset.places):
        return from_names([name for (name,) in dataset.places], options, progress, names_are_ids=True)
    return from_places(dataset.places, progress)
