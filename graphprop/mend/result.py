"""The outcome of `repair`."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ..audit import RecallResult
from ..graph import Graph
from ..report.parts import Part
from ..results import Result, describe_settings


@dataclass(frozen=True)
class Repair(Result):
    """The outcome of `repair`. Both recalls come from one sample, which did not guide the work."""

    #: A new object of the source's kind. For a file, what its library loads; for pynndescent,
    #: an array like the ids of its `neighbor_graph`; for an AnnData, a matrix of distances.
    repaired: Any = field(repr=False, compare=False, metadata={"serialize": False})
    #: The same, wrapped with the original's points, metric and settings.
    graph: Graph = field(repr=False, compare=False, metadata={"serialize": False})
    #: The original's recall.
    before: RecallResult
    #: The mended copy's recall.
    after: RecallResult
    #: Edges that only the copy has. An undirected graph's count once, and loops not at all.
    edges_added: int
    #: Edges that only the original has.
    edges_removed: int
    #: For an index, how many live points no search could reach.
    unreachable_before: int | None = None
    #: The same, in the mended copy.
    unreachable_after: int | None = None
    #: For an index, what was left undone because it would have cost recall.
    held_back: str | None = None

    def describe(self) -> Iterator[Part]:
        return self.after.describe()

    def __str__(self) -> str:
        after, sentences = self.after, []
        if self.unreachable_before is not None:
            change = f"from {self.unreachable_before:,} to {self.unreachable_after:,}"
            sentences.append(f"Unreachable points went {change}.")
        at = f" at {describe_settings(after.settings)}" if after.settings else ""
        sentences += [
            f"{after.kind.capitalize()} recall@{after.k}{at} went from {self.before.value:.3f} "
            f"to {after.figure()}.",
            f"Edges: {self.edges_added:,} added, {self.edges_removed:,} removed.",
        ]
        return " ".join(sentences + ([self.held_back] if self.held_back else []))
