"""An index or graph under another metric than the one that was meant."""

import numpy as np

from ..._core.oracle import flatten_rows
from ..._core.points.space import METRICS, DenseSpace, Queries
from ..._core.typing import Slots
from ...audit.grading import GOOD_RECALL
from ...audit.source import QuerySource
from ...graph import Graph
from ...graph.links import layers_of
from ..findings import EXPERIMENT_QUERIES, Examination, Finding, is_low
from ..structure import Structure

LEAST_METRIC_GAIN = 0.05
UNEQUAL_NORMS = 2.0


def unequal_norms(structure: Structure, case: Examination | None) -> Finding | None:
    """It is a fault where it spoils links, and otherwise a note: it may be what was meant."""
    norms, lost = structure.norms, structure.unreachable
    if case is None or norms is None or case.graph.metric != "inner_product":
        return None
    short, long = np.quantile(norms[structure.live], [0.05, 0.95]).tolist()
    if long <= UNEQUAL_NORMS * short:
        return None
    lost_share = len(lost) / int(structure.live.sum())
    harms = structure.has_links and (case.low or lost_share > 0.01)
    effect = "long vectors are returned ahead of short ones that are more like the query"
    advice = "If length carries no meaning, scale every vector to length 1, which gives cosine."
    if harms:
        effect = "links crowd onto the longest vectors and leave the shorter ones out"
        advice += (
            " If it does, append `sqrt(longest**2 - length**2)` to each vector and 0 to each "
            "query, and build under Euclidean distance."
        )
    return Finding(
        "unequal_norms",
        f"The vectors' lengths run from {short:.3g} to {long:.3g}. Under inner product, {effect}.",
        {
            "norm_5th_percentile": short,
            "norm_95th_percentile": long,
            "median_norm_of_unreachable": float(np.median(norms[lost])) if len(lost) else None,
        },
        advice,
        max(lost_share, 1 - case.best.result.value) if harms else 0.0,
        "inner product favours the longest of these vectors",
    )


def mixed_metrics(structure: Structure, case: Examination | None) -> Finding | None:
    parts = dict(structure.graph.about.part_metrics())
    if len(set(parts.values())) < 2:
        return None
    uses = ", ".join(f"{part} uses {metric}" for part, metric in parts.items())
    return Finding(
        "mixed_metrics",
        f"The parts of the index disagree on the metric: {uses}.",
        {"metrics": parts},
        "Unless that is meant, build it again with the same metric for every part. "
        "A part that is given none does not take that of the others.",
        0.0,
        "the parts of the index use different metrics",
    )


def metric_mismatch(case: Examination) -> Finding | None:
    """Judge by other metrics the same rows or, if the metric was only told, the links."""
    graph, space = case.graph, case.source.space.dense
    by_links = not graph.about.records_metric and case.structure.has_links
    if space is None or not (by_links or is_low(case.best)):
        return None
    scores: dict[str, float] = {}
    metrics = sorted(METRICS[:3] if by_links else METRICS, key=lambda m: m != graph.metric)
    for metric in metrics:
        other = graph.measured_in(DenseSpace(space.points, metric, space.rows))
        if by_links:
            scores[metric] = _nearest_is_linked(case, other)
        elif not scores or _may_exceed(case, other, scores[space.metric]):
            scores[metric] = _recall_of_same_rows(case, other)
        if scores[space.metric] >= GOOD_RECALL:
            return None
    best, own = max(scores, key=scores.__getitem__), scores[space.metric]
    if scores[best] - own < (0.2 if by_links else max(LEAST_METRIC_GAIN, (1 - own) / 4)):
        case.ruled_out.append(f"a build for {' or '.join(metrics[1:])}")
        return None
    what = "share of points linked to their nearest neighbour" if by_links else "recall"
    return Finding(
        "metric_mismatch",
        f"The {what} is {own:.3f} under {space.metric}, but {scores[best]:.3f} under {best}.",
        {"metric": space.metric, "better_metric": best, "scores": scores},
        f"If you meant {best}, pass `metric={best!r}`; if not, rebuild it for {space.metric}.",
        max(scores[best] - own, 1 - case.recall),
        f"it seems to be built for {best}, not {space.metric}",
    )


def _same_queries(case: Examination, other: Graph) -> tuple[QuerySource, Queries, Slots]:
    """Return a source in the other view, the case's sample in it, and their best rows."""
    given, groups = case.source.queries, case.source.groups
    homes = None if given is None or groups is None else groups.of(np.arange(case.source.size))
    source = QuerySource(other, case.k, given, case.source.n_threads, homes)
    if source.queries is None:
        queries = other.space.as_queries(case.source.slots(case.sample))
    else:
        queries = source.prepare(case.sample)
    return source, queries, case.best.found[: len(queries)]


def _may_exceed(case: Examination, other: Graph, recall: float) -> bool:
    """Spare a scan if the neighbours already known show that another metric fits no better."""
    source, queries, found = _same_queries(case, other)
    known, rows = (
        source.rank(queries, *flatten_rows(slots), within=case.within)
        for slots in (case.fixed.truth.of(case.sample)[0], found)
    )
    at_most = source.judge.recalls(rows, known.slots, known.distances).mean()
    return bool(at_most - recall >= LEAST_METRIC_GAIN)


def _recall_of_same_rows(case: Examination, other: Graph) -> float:
    source, queries, found = _same_queries(case, other)
    own_metric = other.metric == case.graph.metric
    truth = (
        case.fixed.truth.of(case.sample)
        if own_metric
        else source.nearest(queries, within=case.within)
    )
    own, strangers = (
        source.judge.recalls(
            source.rank(queries, *flatten_rows(rows), within=case.within), *truth
        ).mean()
        for rows in (found, np.roll(found, 1, axis=0))
    )
    # A metric under which any rows would do, as when all distances tie, shows nothing.
    return float(own) if strangers < 0.5 or own_metric else 0.0


def _nearest_is_linked(case: Examination, other: Graph) -> float:
    structure: Structure = case.structure
    live = np.flatnonzero(structure.live)
    slots = live[np.linspace(0, len(live) - 1, min(len(live), EXPERIMENT_QUERIES)).astype(int)]
    whole = other.allowing_all()
    whole.partition = None if whole.is_index else whole.partition  # an index links across them
    source = QuerySource(whole, 1, None, case.source.n_threads)
    queries, (offsets, entries) = (
        other.space.as_queries(slots),
        layers_of(case.graph)[0].to_csr(slots),
    )
    rows = source.rank(queries, offsets, entries.astype(np.int64))
    misses, _, _ = source.judge.misses(rows, *source.nearest(queries, source.judge.radii(rows)))
    return float(1 - misses.mean())
