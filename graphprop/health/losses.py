"""Splits the recall that an index loses among the steps of its search."""

from dataclasses import asdict, dataclass

from ..audit.grading import GOOD_RECALL
from ..report.parts import Table
from .effort import useful_range
from .findings import Examination

CAUSED_BY = {
    "compression": "compression",
    "lists": "lists that were not probed",
    "walk": "the walk through the graph",
}


@dataclass(frozen=True)
class Losses:
    """Where recall goes. The parts sum to 1 - recall."""

    #: What is still lost if the search is exhaustive, because the vectors are compressed.
    compression: float
    #: What probing every inverted list would win back.
    lists: float
    #: What the widest walk would win back: of the index's graph, or of the one that picks lists.
    walk: float

    def _points(self) -> list[tuple[str, str]]:
        parts = sorted(asdict(self).items(), key=lambda part: -part[1])
        return [(CAUSED_BY[name], f"{100 * lost:.1f}") for name, lost in parts if lost]

    def table(self) -> Table:
        return Table("Where recall is lost", ["Lost to", "Percentage points"], self._points())

    def __str__(self) -> str:
        parts = ", ".join(f"{points} to {name}" for name, points in self._points())
        return f"Percentage points of recall lost: {parts}."


def split_loss(case: Examination) -> Losses | None:
    """Lift one limit after another, on the same queries, and see what each wins back.

    None if the index has neither lists nor compression, or if the split cannot be known.
    """
    graph, searcher, now = case.graph, case.graph.searcher, case.recall
    if searcher is None or graph.lossy or case.leaked or now == 1:
        return None
    probes = searcher.lists_setting if searcher.n_lists else None
    refined = any(setting.times_k for setting in graph.tunable.values())
    compressed = graph.about.lossy or refined
    if not (probes or compressed):
        return None
    beams = {
        name: max(useful_range(setting, case.source)[1], graph.settings.get(name, 0))
        for name, setting in graph.tunable.items()
        if name != probes and not setting.times_k
    }
    # An exhaustive search costs more than all the rest of a healthy index's diagnosis.
    if now >= GOOD_RECALL and bool(probes) + compressed + bool(beams) > 1:
        return None

    def recall_with(settings: dict[str, float]) -> float:
        return max(case.fixed.measure(graph.with_settings(**settings)).result.value, now)

    if probes:
        walked = recall_with(beams) if beams else now
        everything = {**beams, probes: searcher.n_lists}
        exhaustive = max(recall_with(everything), walked) if compressed else 1.0
    elif not beams:
        walked = exhaustive = now
    elif refined or case.exact_on_stored is None:
        walked = exhaustive = recall_with(beams)
    else:
        walked = exhaustive = max(case.exact_on_stored, now)
    return Losses(1 - exhaustive, exhaustive - walked, walked - now)
