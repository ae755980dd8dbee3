"""`diagnose`: a graph's exact structure, and the causes of what is wrong with it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core.typing import Array, Seed
from ..audit import RecallResult
from ..audit.choosing import best_source
from ..audit.grading import GOOD_RECALL
from ..audit.source import MOST_GROUPS, QuerySource
from ..audit.trial import FixedSample
from ..errors import PointError
from ..graph import Graph, GraphLike, as_graph
from ..report.parts import Bars, Card, Part, Table, examples
from ..results import Result, plain
from .causes import find_causes
from .effort import CurvePoint, describe_curve
from .findings import CLEAR_GAIN, Examination, Finding
from .losses import Losses, split_loss
from .structure import Structure
from .verdict import verdict

SAMPLES = 800
HUBS_KEPT = 10
# What these lose would be put down to lists or compression.
OTHER_LOSSES = {"id_mismatch", "stale_points", "metric_mismatch", "cancellation"}
NEW_QUERIES = "`queries` that the index does not hold"


@dataclass(frozen=True)
class Degrees:
    """Links a live point, in the bottom layer."""

    #: The fewest links.
    minimum: int
    #: The mean number of links.
    mean: float
    #: The most links.
    maximum: int
    #: ``counts[d]`` points have d links.
    counts: tuple[int, ...]

    @classmethod
    def of(cls, degrees: Array) -> "Degrees":
        counts = tuple(np.bincount(degrees).tolist())
        return cls(int(degrees.min()), float(degrees.mean()), int(degrees.max()), counts)


@dataclass(frozen=True)
class Diagnosis(Result):
    """Structure is exact; recall is sampled. What a graph cannot show is None or empty."""

    #: Worst first. A healthy graph has none.
    findings: tuple[Finding, ...]
    #: Query recall where it can be measured or replayed, and otherwise graph recall.
    recall: RecallResult | None
    #: The name of the search setting, such as "ef".
    setting: str | None
    #: Recall as that setting is raised.
    curve: tuple[CurvePoint, ...]
    #: The number of live points.
    points: int
    #: The share of the stored points that are deleted.
    deleted_share: float
    #: The ids to which no path leads from the entry point, so that no search can return them.
    unreachable: tuple[Any, ...]
    #: The number of components, ignoring direction.
    components: int | None
    #: Their sizes, largest first.
    component_sizes: tuple[int, ...]
    #: The links that leave each point.
    out_degrees: Degrees | None
    #: The links that reach each point.
    in_degrees: Degrees | None
    #: The ids with the most in-links, each with its count.
    hubs: tuple[tuple[Any, int], ...]
    #: The ids of each group of identical points, largest first.
    duplicate_groups: tuple[tuple[Any, ...], ...]
    #: The ids of the points whose coordinates are all 0.
    zero_vectors: tuple[Any, ...]
    #: Why recall may be low although no finding says so; None if it was measured well enough.
    undecided: str | None = None
    #: For an index with inverted lists or compression: how much recall each step loses.
    losses: Losses | None = None

    def verdict(self) -> str:
        """Say whether it is good or bad, why, and what to do first."""
        leaks = self.recall is not None and self.recall.leaked  # that alone decides it
        return verdict(self.findings, self.recall, None if leaks else self.undecided)

    headline = verdict

    def summary(self) -> str:
        return f"{self.verdict()} {self.losses or ''}"

    def describe(self) -> Iterator[Part]:
        for one in self.findings:
            yield Card(one.cause, one.summary, one.advice, plain(one.evidence), bool(one.severity))
        if self.losses:
            yield self.losses.table()
        groups, zeros = self.duplicate_groups, self.zero_vectors
        facts = [
            ("Live points", f"{self.points:,}", ""),
            ("Deleted", f"{self.deleted_share:.1%}", ""),
            ("Unreachable", f"{len(self.unreachable):,}", examples(self.unreachable)),
            ("Duplicate groups", f"{len(groups):,}", examples(groups[0]) if groups else ""),
            ("Zero vectors", f"{len(zeros):,}", examples(zeros)),
        ]
        if self.components is not None:
            hubs, counts = zip(*self.hubs, strict=True)
            sizes = f"sizes {examples(self.component_sizes)}"
            facts += [("Components", f"{self.components:,}", sizes)]
            facts += [("Most in-links", f"{counts[0]:,}", examples(hubs))]
        yield Table("Structure", ["", "Count", "Examples"], facts)
        if self.recall is not None:
            if self.setting:
                yield describe_curve(self.setting, self.curve, self.recall.settings)
            yield from self.recall.describe()
        if self.out_degrees and self.in_degrees:
            yield Bars("Points by out-degree", "links out", self.out_degrees.counts)
            yield Bars("Points by in-degree", "links in", self.in_degrees.counts)

    def __str__(self) -> str:
        measured = "Without distances, only the links were checked."
        lead = f"{self.verdict()} {measured if self.recall is None else self.recall}"
        lines = [f"{lead} {self.losses}" if self.losses else lead]
        return "\n".join(lines + [f"- {finding}" for finding in self.findings])


def diagnose(
    graph: GraphLike,
    k: int | None = None,
    *,
    queries: Any = None,
    groups: Any = None,
    rng: Seed = None,
    n_jobs: int | None = None,
) -> Diagnosis:
    """Say what is wrong with a graph or index, with evidence and advice.

    Give `as_graph` the original `points` to have storage precision judged. A graph without
    coordinates gets a report on its structure.

    Parameters
    ----------
    graph : Graph or object
        Anything that `as_graph` takes without options.
    k : int, optional
        Never counts the point itself. By default the stored width, or 10 for an index.
    queries : array, sparse matrix or path, optional
        Vectors like those to come, of shape (m, dim). By default stored points stand in.
    groups : sequence, mapping or str, optional
        A label for each query or point, as in `query_recall`. ``.recall.groups`` then has each
        group's recall, worst first, and a group whose recall is low is a finding. If the graph has
        a partition, the groups are by default its partitions.
    rng : int or numpy.random.Generator, optional
        Seeds the sampling.
    n_jobs : int, optional
        Threads; by default every core. The result does not depend on it.

    Returns
    -------
    Diagnosis
    """
    graph, generator = as_graph(graph), np.random.default_rng(rng)
    asks_for_recall = queries is not None or groups is not None

    def examine(structure: Structure) -> Diagnosis:
        sound, case = structure.graph, None
        if sound.has_distances or sound.layers is None or asks_for_recall:
            # No replay can tell how NaN misleads the library's own walk.
            if len(structure.non_finite) and structure.has_links and queries is None:
                source = QuerySource(sound, k, None, n_jobs, groups)
            else:
                source = best_source(sound, k, queries, generator, n_jobs, groups)
            partition = sound.partition
            if partition and source.groups is None and len(partition.names) <= MOST_GROUPS:
                source.groups = partition.take(source.slots(np.arange(source.size))).compacted()
            case = Examination(sound, structure, FixedSample(source, SAMPLES, generator), generator)
        return _describe(structure, case, find_causes(structure, case))

    with graph.naming_points():
        structure = Structure(graph)
        try:
            return examine(structure.without_non_finite(decode=False))
        except PointError:  # compressed vectors are read late, and only if they are needed
            if not graph.about.encoded:
                raise
            return examine(structure.without_non_finite(decode=True))


def _describe(
    structure: Structure, case: Examination | None, findings: tuple[Finding, ...]
) -> Diagnosis:
    graph = structure.graph

    def ids(slots: Array) -> tuple[Any, ...]:
        names = graph.ids.of(slots)
        return tuple((names if names.dtype == object else np.sort(names)).tolist())

    live, linked = structure.live, structure.has_links
    effort, hubs = case and case.effort, []
    if linked:
        top = np.argsort(-structure.in_degrees * live, kind="stable")[: min(HUBS_KEPT, live.sum())]
        hubs = [
            (graph.ids.one(slot), int(structure.in_degrees[slot])) for slot in top if live[slot]
        ]
    return Diagnosis(
        findings=findings,
        recall=case.now.result if case else None,
        setting=effort.name if effort else None,
        curve=effort.curve() if effort else (),
        points=int(live.sum()),
        deleted_share=structure.deleted / structure.size,
        unreachable=ids(structure.unreachable),
        components=len(structure.component_sizes) if linked else None,
        component_sizes=tuple(structure.component_sizes.tolist()),
        out_degrees=Degrees.of(structure.out_degrees[live]) if linked else None,
        in_degrees=Degrees.of(structure.in_degrees[live]) if linked else None,
        hubs=tuple(hubs),
        duplicate_groups=tuple(map(ids, structure.duplicate_groups())),
        zero_vectors=ids(structure.zero_vectors),
        undecided=_why_undecided(graph, case.now.result if case else None),
        losses=split_loss(case)
        if case and not OTHER_LOSSES & {one.cause for one in findings}
        else None,
    )


def _why_undecided(graph: Graph, recall: RecallResult | None) -> str | None:
    if not graph.searcher:
        return None
    if recall is None:
        return "recall cannot be measured without the points"
    if recall.kind == "graph":
        return f"the recall of new queries is unknown and may be lower, so give {NEW_QUERIES}"
    if recall.low < GOOD_RECALL - CLEAR_GAIN and recall.high >= GOOD_RECALL:
        remedy = NEW_QUERIES if recall.estimated else "more queries"
        return f"recall could be as low as {recall.low:.3f}, so give {remedy}"
    if recall.lossy_vectors:
        return (
            "what the index loses by rounding its vectors is unknown, so give the original `points`"
        )
    return None
