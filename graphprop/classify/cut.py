"""The cut of a labelled graph: the edges whose ends have different labels."""

from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise
from typing import Any

import numpy as np

from .._core.typing import Array, Slots
from ..results import Result
from .model import Links


@dataclass(frozen=True, eq=False)
class Cut(Result):
    """Where the classes meet. An edge counts once, whichever way it points."""

    #: Pairs of ids, of shape (m, 2).
    edges: Array
    #: The ids at either end of those edges.
    boundary: Array
    #: The classifier's classes, in the order of `contacts`.
    classes: Array
    #: Rows (i, j, count), with i <= j, for the ``classes[i]`` and ``classes[j]`` that share edges.
    contact_counts: Slots

    @cached_property
    def contacts(self) -> Slots:
        """The same counts as a symmetric matrix, which is made only when it is asked for."""
        first, second, counts = self.contact_counts.T
        contacts = np.zeros((len(self.classes),) * 2, np.int64)
        contacts[first, second] = contacts[second, first] = counts
        return contacts

    @property
    def touching(self) -> list[tuple[Any, Any, int]]:
        """The pairs of classes that touch, with their number of edges, the most first."""
        names = self.classes.tolist()
        counted = [(names[i], names[j], n) for i, j, n in self.contact_counts.tolist() if i != j]
        return sorted(counted, key=lambda pair: -pair[2])

    def __str__(self) -> str:
        text = (
            f"{len(self.edges):,} of {self.contact_counts[:, 2].sum():,} edges are in the cut, "
            f"touching {len(self.boundary):,} points."
        )
        for first, second, count in self.touching[:1]:
            text += f" Classes {first!r} and {second!r} touch most, along {count:,} edges."
        return text


@dataclass(frozen=True)
class QueryPath(Result):
    """One query's walk. Deleted points on the way are left out."""

    #: The ids that the walk stood on, each nearer to the query than the last.
    vertices: tuple[Any, ...]
    #: Their labels.
    labels: tuple[Any, ...]
    #: The steps, as pairs of ids, that changed the label.
    crossings: tuple[tuple[Any, Any], ...]

    def __str__(self) -> str:
        return (
            f"The walk ends in class {self.labels[-1]!r}. Points on the way: "
            f"{len(self.vertices)}; crossings of the cut: {len(self.crossings)}."
        )


def undirected_edges(links: Links) -> Slots:
    """Return each edge between live vertices once, as a pair of vertices."""
    size = len(links.rows)
    sources, targets = np.repeat(np.arange(size), np.diff(links.offsets)), links.entries
    kept = (sources != targets) & (links.rows[sources] >= 0) & (links.rows[targets] >= 0)
    keys = np.minimum(sources, targets)[kept] * size + np.maximum(sources, targets)[kept]
    return np.column_stack(np.divmod(np.unique(keys), size))


def find_cut(links: Links, labels: Array, classes: Array, ids: Array) -> Cut:
    rows = links.rows[undirected_edges(links)]
    ends = np.sort(labels[rows].astype(np.int64), axis=1)
    pairs, counts = np.unique(ends[:, 0] * len(classes) + ends[:, 1], return_counts=True)
    contact_counts = np.column_stack([*np.divmod(pairs, len(classes)), counts])
    rows = rows[ends[:, 0] != ends[:, 1]]
    return Cut(ids[rows], ids[np.unique(rows)], classes, contact_counts)


def live_steps(trail: list[int], links: Links) -> list[int]:
    """Drop deleted vertices, and the repeats that a change of layer leaves."""
    return [vertex for vertex, _ in groupby(one for one in trail if links.rows[one] >= 0)]


def describe_path(rows: Slots, labels: Array, classes: Array, ids: Array) -> QueryPath:
    vertices, names = ids[rows].tolist(), classes[labels[rows]].tolist()
    steps = pairwise(zip(vertices, names, strict=True))
    crossings = tuple((a, b) for (a, before), (b, after) in steps if before != after)
    return QueryPath(tuple(vertices), tuple(names), crossings)
