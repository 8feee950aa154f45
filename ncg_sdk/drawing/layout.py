"""Placing an excerpt in rows that fit a width, general above specific (Sugiyama's method).

A link that spans several rows passes each in a narrow lane between the cards, so it never crosses one.
"""

from collections import defaultdict
from itertools import accumulate, combinations, pairwise
from statistics import fmean
from typing import NamedTuple

from ncg_sdk.drawing.excerpt import Excerpt, Link

NARROWEST_CARD, WIDEST_CARD = 148, 184
GAP, LANE = 14, 9
SWEEPS = 6


class Slot(NamedTuple):
    """A place in a row: the card of `node`, or a lane for links that come from it."""

    row: int
    node: int
    lane: str = ""


Rows = list[list[Slot]]
Neighbours = dict[Slot, list[Slot]]


class Layout(NamedTuple):
    """`x` is each slot's centre. A route runs from the parent's card through its lanes to the child's."""

    width: float
    card_width: float
    rows: int
    cards: dict[int, Slot]
    x: dict[Slot, float]
    routes: dict[Link, list[Slot]]


def lay_out(excerpt: Excerpt, width: float) -> Layout:
    """The result is wider than `width` only where the lanes leave the narrowest cards no room."""
    columns = max(2, int((width + GAP) // (NARROWEST_CARD + GAP + 8)))
    row_of = _assign_rows(excerpt, columns)
    cards = {node: Slot(row_of[node], node) for node in excerpt.steps}
    routes = {link: _route(link, cards) for link in excerpt.links}
    rows: Rows = [[] for _ in range(1 + max(row_of.values()))]
    for slot in dict.fromkeys([*cards.values(), *(slot for route in routes.values() for slot in route)]):
        rows[slot.row].append(slot)
    hops = list(dict.fromkeys(hop for route in routes.values() for hop in pairwise(route)))
    rows = _untangle(rows, hops)

    counts = [(sum(not slot.lane for slot in row), sum(bool(slot.lane) for slot in row)) for row in rows]
    room = min((width + GAP - LANE * lanes) / across - GAP for across, lanes in counts)
    card_width = int(min(max(room, NARROWEST_CARD), WIDEST_CARD))
    sizes = {slot: LANE if slot.lane else card_width + GAP for row in rows for slot in row}
    width = max(width, *(sum(sizes[slot] for slot in row) - GAP for row in rows))
    return Layout(width, card_width, len(rows), cards, _align(rows, hops, sizes, width), routes)


def _assign_rows(excerpt: Excerpt, columns: int) -> dict[int, int]:
    """Each concept takes the first row with room below its parents. Roots then sink towards their children."""
    parents, children = defaultdict(list), defaultdict(list)
    for link in excerpt.links:
        parents[link.child].append(link.parent)
        children[link.parent].append(link.child)
    row_of: dict[int, int] = {}

    def has_room(row: int) -> bool:
        return list(row_of.values()).count(row) < columns

    def place(node: int) -> int:
        if node not in row_of:
            first = 1 + max(map(place, parents[node]), default=-1)
            row_of[node] = next(filter(has_room, range(first, len(excerpt.steps))))
        return row_of[node]

    for node in excerpt.steps:
        place(node)
    for node in sorted(row_of, reverse=True):
        if len(children[node]) > len(parents[node]):
            lowest = min(row_of[child] for child in children[node]) - 1
            row_of[node] = next(filter(has_room, range(lowest, row_of[node], -1)), row_of[node])
    used = sorted(set(row_of.values()))
    return {node: used.index(row) for node, row in row_of.items()}


def _route(link: Link, cards: dict[int, Slot]) -> list[Slot]:
    """Links from one parent share a lane if they are drawn in the same style."""
    start, end = cards[link.parent], cards[link.child]
    return [start, *(Slot(row, link.parent, link.kind) for row in range(start.row + 1, end.row)), end]


def _neighbours(hops: list[tuple[Slot, Slot]]) -> tuple[Neighbours, Neighbours]:
    above, below = defaultdict(list), defaultdict(list)
    for upper, lower in hops:
        above[lower].append(upper)
        below[upper].append(lower)
    return above, below


def _untangle(rows: Rows, hops: list[tuple[Slot, Slot]]) -> Rows:
    """Sort each row by where its neighbours are, down and up by turns, and keep the order that crosses least."""
    above, below = _neighbours(hops)
    place = {slot: (i + 0.5) / len(row) for row in rows for i, slot in enumerate(row)}
    tried = []
    for sweep in range(SWEEPS):
        neighbours, order = (below, rows[::-1]) if sweep % 2 else (above, rows)
        for row in order:
            row.sort(key=lambda slot: fmean(place[other] for other in neighbours[slot] or [slot]))
            place |= {slot: (i + 0.5) / len(row) for i, slot in enumerate(row)}
        crossings = sum(
            a.row == c.row and (place[a] - place[c]) * (place[b] - place[d]) < 0
            for (a, b), (c, d) in combinations(hops, 2)
        )
        tried.append((crossings, sweep, [row.copy() for row in rows]))
    return min(tried)[-1]


def _align(rows: Rows, hops: list[tuple[Slot, Slot]], sizes: dict[Slot, int], width: float) -> dict[Slot, float]:
    """Pull each slot towards its neighbours, ending with parents over the middle of their children."""
    above, below = _neighbours(hops)
    x = dict.fromkeys(sizes, width / 2)
    for sweep in range(SWEEPS):
        neighbours, order = (below, rows[::-1]) if sweep % 2 else (above, rows)
        for row in order:
            wanted = [fmean(x[other] for other in neighbours[slot] or above[slot] or [slot]) for slot in row]
            x |= zip(row, _spread(wanted, [sizes[slot] for slot in row], width + GAP), strict=True)
    left, right = min(x[s] - sizes[s] / 2 for s in x), max(x[s] + sizes[s] / 2 for s in x)
    return {slot: centre + (width - left - right) / 2 for slot, centre in x.items()}


def _spread(wanted: list[float], sizes: list[int], width: float) -> list[float]:
    """The centres nearest to those wanted that keep their order and do not overlap (isotonic regression)."""
    packed = [end - size / 2 for end, size in zip(accumulate(sizes), sizes, strict=True)]
    blocks: list[list[float]] = []
    for centre, least in zip(wanted, packed, strict=True):
        blocks.append([centre - least])
        while len(blocks) > 1 and fmean(blocks[-2]) > fmean(blocks[-1]):
            blocks[-2:] = [blocks[-2] + blocks[-1]]
    slack = width - sum(sizes)
    shifts = [min(max(fmean(block), 0), slack) for block in blocks for _ in block]
    return [least + shift for least, shift in zip(packed, shifts, strict=True)]
