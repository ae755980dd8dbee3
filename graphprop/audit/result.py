"""The result of a recall estimate."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Literal

from .._core.typing import Array, Floats
from .._utils.validation import require
from ..errors import InputTypeError
from ..report.parts import Bars, Figure, Part, Table, examples
from ..results import Cost, Result, conditions, percent
from .grading import count_low_groups

SAMPLED = {
    "stored": "stored points",
    "queries": "queries",
    "replay": "replayed searches",
    "leave-one-out": "points left out in turn",
}
NEEDS_POINTS = (
    "what the index loses by compressing its vectors is unknown, so give the original `points` "
    "(on the command line, --points)"
)
GROUPS_SHOWN = 100  # a report's table should stay short enough to read
VERDICTS = {True: "It reaches", False: "It is below", None: "Undecided: it is too close to"}


@dataclass(frozen=True)
class WorstRow:
    """A sampled row that lacks true neighbours."""

    #: The stored point's id, or the query's row number.
    id: Any
    #: The share of its true neighbours that it holds.
    recall: float
    #: The ids of the true neighbours that it lacks, nearest first.
    missing: tuple[Any, ...]


@dataclass(frozen=True, eq=False)
class Scores:
    """The recall of each sampled row."""

    #: The stored points' ids, or the queries' row numbers.
    ids: Array
    #: The share of its true neighbours that each holds.
    recall: Floats
    #: The label of each, if the recall was split by `groups`.
    group: Array | None = None


@dataclass(frozen=True)
class RecallResult(Result):
    """An estimate of recall@k."""

    #: "graph" averages over stored points, "query" over new queries.
    kind: Literal["graph", "query"]
    #: The rows are of "stored" points, given "queries", or stored points that stand in for
    #: queries, by "replay" with the point hidden or by "leave-one-out" in an index without links.
    method: Literal["stored", "queries", "replay", "leave-one-out"]
    #: True if stored points stood in for queries. The range is then an estimate, not a theorem.
    estimated: bool
    #: True if neighbours were inserted one after another. Stand-ins then hide those as twins.
    drift: bool
    #: How many of the given queries were rows of the index, and so were set aside or stood in.
    stored_queries: int
    #: The estimate, from 0 to 1.
    value: float
    #: The interval's lower end.
    low: float
    #: The interval's upper end.
    high: float
    #: The least probability that the interval holds the true recall.
    confidence: float
    #: How many rows were checked.
    samples: int
    #: True if every row was checked.
    exact: bool
    #: The recall to reach, if one was given.
    threshold: float | None
    #: Whether recall reaches `threshold`; None if that is undecided or none was given.
    passed: bool | None
    #: How many of the returned ids the filter or partition forbids. Any fails a gate.
    leaked: int
    #: The total distance to the wrong neighbours over that to the true ones that they replace.
    #: None if there are none, or if distances can be negative.
    distance_ratio: float | None
    #: How many sampled rows held 0, 1, ... k true neighbours.
    histogram: tuple[int, ...]
    #: Up to ten of the sampled rows that lack the most.
    worst: tuple[WorstRow, ...]
    #: The recall of each sampled row. `to_dict` leaves it out.
    scores: Scores = field(repr=False, compare=False, metadata={"serialize": False})
    #: Why an estimated range is wide, if there is a particular reason.
    note: str | None
    #: Neighbours a row, the point itself not counted.
    k: int
    #: The name of the metric.
    metric: str
    #: The search settings that were in force.
    settings: dict[str, Any]
    #: True if only the index's rounded or compressed vectors were at hand.
    lossy_vectors: bool
    #: What was asked of the graph.
    cost: Cost
    #: What was measured, in words. `to_dict` leaves it out.
    source: str = field(default="", compare=False, metadata={"serialize": False})
    #: True if a filter or a partition restricted both the searches and the true neighbours.
    filtered: bool = False
    #: How many partitions there are, if each search kept to one.
    partitions: int | None = None
    #: The result of each group, worst first, if `groups` were given. Missing labels form the
    #: group None. With a threshold, their intervals all hold together.
    groups: "dict[Any, RecallResult] | None" = field(default=None, repr=False)
    #: The groups whose queries were all set aside. They leave a threshold undecided.
    unmeasured_groups: tuple[Any, ...] = ()

    def __bool__(self) -> bool:
        if self.threshold is None:
            raise InputTypeError(
                "a recall without a threshold is neither true nor false: "
                "pass `threshold`, or compare its `.value` or `.low`"
            )
        return self.passed is True

    @property
    def needs_points(self) -> bool:
        """Whether the gate is undecided only because it was judged on compressed vectors."""
        if self.groups:
            return self.passed is None and any(one.needs_points for one in self.groups.values())
        return self.threshold is not None and self.passed is None and self.low >= self.threshold

    def to_frame(self) -> Any:
        """Return a pandas DataFrame of each sampled row's `id`, `recall` and any `group`."""
        columns = {"id": self.scores.ids, "recall": self.scores.recall}
        if self.scores.group is not None:
            columns["group"] = self.scores.group.tolist()
        return require("pandas").DataFrame(columns)

    def summary(self) -> str:
        return ""  # its figure says it all

    def describe(self) -> Iterator[Part]:
        holder = "a search for a new query returns" if self.kind == "query" else "a point has"
        value, _, certainty = self.figure().partition(" ")
        explanation = [
            f"The share of its {self.k} true nearest neighbours that {holder}, on average "
            f"{certainty}.",
            " ".join(self._remarks()),
        ]
        facts = {
            "Source": self.source,
            "Measured under": conditions(self.metric, self.settings, self.lossy_vectors),
        }
        yield Figure("Recall", f"{self.kind} recall@{self.k}", value, explanation, facts)
        if self.groups:
            yield self._table_of(self.groups)
        label = f"true neighbours found, of {self.k}"
        yield Bars("Recall of each sampled row", label, self.histogram)
        if self.worst:
            name = "Query" if self.method == "queries" else "Point"
            rows = [(row.id, f"{row.recall:.2f}", examples(row.missing)) for row in self.worst]
            yield Table("Worst rows", [name, "Recall", "Missing neighbours"], rows)

    def _table_of(self, groups: "dict[Any, RecallResult]") -> Table:
        verdicts = {True: "passes", False: "fails", None: "undecided"}
        header = ["Group", "Recall", "Range" if self.estimated else "Interval", "Checked"]
        header += ["Leaked"] * bool(self.leaked) + ["Verdict"] * (self.threshold is not None)
        rows = [
            [
                "(no label)" if label is None else label,
                f"{one.value:.3f}",
                "exact" if one.exact else f"{one.low:.3f} to {one.high:.3f}",
                f"{one.samples:,}",
                *[f"{one.leaked:,}"] * bool(self.leaked),
                *[verdicts[one.passed]] * (self.threshold is not None),
            ]
            for label, one in islice(groups.items(), GROUPS_SHOWN)
        ]
        shown = f": the worst {len(rows)} of {len(groups):,}" * (len(rows) < len(groups))
        return Table(f"Recall by group{shown}", header, rows)

    def about_groups(self) -> str | None:
        """Say how many groups are bad, and name the worst."""
        if not self.groups:
            return None
        label, worst = next(iter(self.groups.items()))
        name = "the one without a label" if label is None else repr(label)
        text = f"{count_low_groups(self)}. The worst is {name}, at {worst.figure()}."
        if names := examples(self.unmeasured_groups):
            text += f" Groups with no new query were not measured: {names}."
        return text

    def about_filter(self) -> str | None:
        """Say that the recall is filtered, if it is."""
        if not self.filtered:
            return None
        if self.partitions:
            return f"This is filtered recall, within each of {self.partitions:,} partitions."
        return "This is filtered recall, among the points that the filter admits."

    def forbidden(self) -> str:
        """Return the words that follow "ids" for those that leaked."""
        return "from other partitions" if self.partitions else "that the filter forbids"

    def figure(self) -> str:
        """Return the value with its interval and sample size."""
        sample = f"{self.samples:,} {SAMPLED[self.method]}"
        if self.stored_queries and self.estimated:
            sample += ", as the queries are rows of the index"
        elif self.stored_queries:
            sample += f"; {self.stored_queries:,} that are rows of the index were set aside"
        digits = 3 if self.value < 0.9995 or self.value == 1 else 6
        if self.exact:
            return f"{self.value:.{digits}f} (exact, over all {sample})"
        kind = "estimated range" if self.estimated else f"{percent(self.confidence)} interval"
        return f"{self.value:.{digits}f} ({kind} {self.low:.3f} to {self.high:.3f}, from {sample})"

    def __str__(self) -> str:
        text = (
            f"{self.kind.capitalize()} recall@{self.k} is {self.figure()}; "
            f"{conditions(self.metric, self.settings, self.lossy_vectors)}."
        )
        return " ".join([text, *self._remarks()])

    def _remarks(self) -> Iterator[str]:
        sentences = [self.about_groups(), self.about_filter(), self.note]
        if self.leaked:
            outcome = "" if self.threshold is None else ", so it fails"
            sentences.append(
                f"The searches returned {self.leaked:,} ids {self.forbidden()}{outcome}."
            )
        elif self.needs_points:
            sentences.append(f"Undecided: {NEEDS_POINTS}.")
        elif self.threshold is not None and not self.groups:
            sentences.append(f"{VERDICTS[self.passed]} {self.threshold:g}.")
        return filter(None, sentences)
