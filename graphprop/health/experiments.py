"""Causes of low recall that an experiment confirms: change one thing, and measure again."""

from typing import Any

import numpy as np

from .._core.oracle import flatten_rows
from .._core.points.space import METRICS, DenseSpace, Queries
from .._core.typing import Slots
from ..audit.choosing import best_source
from ..audit.source import QuerySource
from ..audit.trial import FixedSample
from ..exact import Scanner
from ..graph import Graph
from ..graph.links import layers_of
from .findings import EXPERIMENT_QUERIES, HEALTHY_RECALL, Examination, Finding, is_low
from .structure import Structure

CLEAR_GAIN = 0.03
LEAST_METRIC_GAIN = 0.05
CANDIDATES_A_NEIGHBOR = 8
LARGE_BATCH_VALUES = 2**18


def low_search_effort(case: Examination) -> Finding | None:
    effort = case.effort
    if effort is None or not case.low:
        return None
    gains = case.best.recalls - case.now.recalls[: len(case.best.recalls)]
    noise = 2 * gains.std() / np.sqrt(len(gains))
    if gains.mean() <= max(noise, min(CLEAR_GAIN, (1 - case.recall) / 4)):
        highest = max(effort.measured)
        case.ruled_out.append(f"search effort (up to {effort.name}={highest:g})")
        return None
    own, best = case.graph.settings.get(effort.name), case.best.result.value
    enough = next(p for p in effort.curve() if p.recall >= min(best - 0.01, HEALTHY_RECALL + 0.02))
    now = "as it stands" if own is None else f"at {effort.name}={own:g}"
    advice = f"Raise {effort.name}; tune finds the cheapest value for a target."
    if own is not None and own == effort.setting.after_loading:
        library = case.graph.backend
        advice += f" {library} does not save {effort.name}: set it again after every load."
    return Finding(
        "low_search_effort",
        f"Recall is {case.recall:.3f} {now}, "
        f"but {enough.recall:.3f} at {effort.name}={enough.setting:g}.",
        {
            "setting": effort.name,
            "value": own,
            "recall": case.recall,
            "raised_to": enough.setting,
            "recall_when_raised": enough.recall,
        },
        advice,
        float(gains.mean()),
    )


def filter_leak(case: Examination) -> Finding:
    searches = case.now.result.samples
    return Finding(
        "filter_leak",
        f"{searches:,} searches returned {case.leaked:,} ids that the filter forbids.",
        {"leaked": case.leaked, "searches": searches},
        "Make the search apply the filter, or check that `allowed` names the same ids as it does. "
        "Recall cannot be judged until then.",
        min(case.leaked / (searches * case.k), 1),
    )


def unexplained(case: Examination) -> Finding:
    """Recall is low, and no cause has evidence. Say what was tried, and what could be."""
    graph, structure, advice = case.graph, case.structure, []
    ruled_out = list(case.ruled_out)
    if graph.layers and graph.layers.entry is not None and not len(structure.unreachable):
        ruled_out.append("unreachable points")
    if structure.norms is not None and structure.copies.max() == 1:
        ruled_out.append("duplicates")
    if not graph.uses_stored_points or not graph.about.records_metric:
        advice.append(f"Check that it was built from these points, under {case.now.result.metric}.")
    if case.reader.oracle is not None:
        advice.append("If so, mend it with repair." if advice else "Mend it with repair.")
    elif case.effort is None:
        advice.append("It offers no search setting, so more effort was not tried.")
    elif untried := [name for name in graph.tunable if name != case.effort.name]:
        advice.append(f"Only {case.effort.name} was raised: raise {' and '.join(untried)} as well.")
    elif structure.has_links:
        advice.append("A build with more links a point may do better.")
    if graph.lossy:
        advice.append("Pass the original points, so that storage precision can be judged.")
    summary = f"Recall is {case.recall:.3f}, and no cause was found for most of the misses."
    if ruled_out:
        summary += f" Ruled out: {', '.join(ruled_out)}."
    evidence = {"recall": case.recall, "ruled_out": ruled_out}
    if case.effort is not None:
        evidence["recall_at_full_effort"] = case.best.result.value
    remedy = " ".join(advice) or "Compare its results with exact_neighbors for the worst rows."
    return Finding("unexplained", summary, evidence, remedy, 1 - case.recall)


def filtered(case: Examination) -> Finding | None:
    graph, reader = case.graph, case.reader
    if graph.allowed is None or not case.low:
        return None
    share, unfiltered = len(graph) / int(case.structure.live.sum()), None
    empty = float((case.now.found < 0).mean())
    if (whole := graph.unfiltered()) is not None:
        open_reader = best_source(whole, case.k, reader.queries, case.rng, reader.n_threads)
        unfiltered = FixedSample(open_reader, EXPERIMENT_QUERIES, case.rng).measure().result.value
    if (empty if unfiltered is None else unfiltered - case.recall) < CLEAR_GAIN:
        case.ruled_out += [] if unfiltered is None else ["the filter"]
        return None
    summary = f"The filter admits {share:.1%} of the points, and recall is {case.recall:.3f}"
    return Finding(
        "filter",
        summary + ("." if unfiltered is None else f" against {unfiltered:.3f} without it."),
        {
            "allowed_share": share,
            "recall": case.recall,
            "unfiltered_recall": unfiltered,
            "empty_slots": empty,
        },
        f"Raise {case.effort.name} in proportion, or scan the allowed points exactly."
        if case.effort
        else "Filter during the search rather than after it, or scan the allowed points exactly.",
        (1 if unfiltered is None else unfiltered) - case.recall,
    )


def storage_precision(case: Examination) -> Finding | None:
    """Search the stored vectors exactly, and judge that by the user's."""
    graph, reader = case.graph, case.reader
    if not case.low or graph.uses_stored_points or graph.about.metric != graph.metric:
        return None
    if (stored := graph.stored_space) is None:
        return None
    queries = reader.prepare(case.sample)
    asked = stored.query_probes(np.asarray(queries.vectors))
    asked.slots[:] = queries.slots
    found, _ = Scanner(stored, graph.eligible_slots, reader.n_threads).nearest(asked, case.k)
    limit = float(
        case.trial.truth.recalls(case.sample, reader.rank(queries, *flatten_rows(found))).mean()
    )
    if 1 - limit < CLEAR_GAIN:
        case.ruled_out.append("storage precision")
        return None
    advice = "Store them more precisely, or fetch more candidates and rank those by the originals."
    if not graph.about.lossy:
        advice = "Check that these are the vectors that were indexed; if so, centre them first."
    return Finding(
        "storage_precision",
        f"The stored vectors differ from the originals: exact search on them gets {limit:.3f}.",
        {"recall": case.recall, "recall_of_exact_search_on_stored": limit},
        advice,
        1 - limit,
    )


def cancellation(case: Examination) -> Finding | None:
    """Rank true neighbours by |q|^2 + |x|^2 - 2 q.x in float32, as matrix products do."""
    graph, reader = case.graph, case.reader
    if not reader.space.dense or graph.metric != "euclidean":
        return None
    queries = reader.prepare(case.sample)
    vectors, radii = np.asarray(queries.vectors), case.trial.truth.of(case.sample)[1][:, -1]
    length, radius = float(np.median(np.linalg.norm(vectors, axis=1))), float(np.median(radii))
    if length**2 * 2.0**-24 < 1e-4 * radius**2:
        case.ruled_out.append("float32 cancellation")
        return None
    recall = min(case.best.result.value, _in_one_large_batch(case))
    count = min(CANDIDATES_A_NEIGHBOR * case.k, len(graph) - 1, 2000)
    candidates, _ = reader.scanner.nearest(queries, max(count, case.k))

    def recall_around(centre: Any) -> float:
        found = []
        for query, slots in zip((vectors - centre).astype("f4"), candidates, strict=True):
            rows = (reader.space.vectors(slots) - centre).astype("f4")
            squares = (rows * rows).sum(axis=1) + query @ query - 2 * (rows * query).sum(axis=1)
            found.append(slots[np.lexsort((slots, squares))[: case.k]])
        rows_found = reader.rank(queries, *flatten_rows(found))
        return float(case.trial.truth.recalls(case.sample, rows_found).mean())

    if recall >= HEALTHY_RECALL:
        return None
    as_given, centred = recall_around(np.zeros(1)), recall_around(vectors.mean(axis=0))
    if 1 - as_given < max(CLEAR_GAIN, (1 - recall) / 4):
        case.ruled_out.append("float32 cancellation")
        return None
    return Finding(
        "cancellation",
        f"Points lie {length:.3g} from the origin but {radius:.3g} from their neighbours, too "
        f"close for float32 products to rank. In a large batch, recall is {recall:.3f}.",
        {"recall": recall, "float32_product_recall": as_given, "recall_when_centred": centred},
        "Subtract the mean from points and queries before indexing.",
        1 - recall,
    )


def _in_one_large_batch(case: Examination) -> float:
    """Libraries turn to matrix products only for large batches, which a sample may not be."""
    if not (case.graph.searcher and case.graph.searcher.depends_on_batch):
        return 1.0
    repeats = -(-min(LARGE_BATCH_VALUES // case.reader.space.dim, 2**16) // len(case.sample))
    sample = np.tile(case.sample, repeats)
    return float(case.trial.truth.recalls(sample, case.reader.rows(sample)).mean())


def metric_mismatch(case: Examination) -> Finding | None:
    """Judge by other metrics the same rows or, if the metric was only told, the links."""
    graph, space = case.graph, case.reader.space.dense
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
        if scores[space.metric] >= HEALTHY_RECALL:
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
        f"It seems to be built for {best}. Check it under that, or rebuild it for {space.metric}.",
        max(scores[best] - own, 1 - case.recall),
    )


def _same_queries(case: Examination, other: Graph) -> tuple[QuerySource, Queries, Slots]:
    """Return a reader of the other view, the case's sample in it, and their best rows."""
    reader = QuerySource(other, case.k, case.reader.queries, case.reader.n_threads)
    if reader.queries is None:
        queries = other.space.as_queries(case.reader.slots(case.sample))
    else:
        queries = reader.prepare(case.sample)
    return reader, queries, case.best.found[: len(queries)]


def _may_exceed(case: Examination, other: Graph, recall: float) -> bool:
    """Spare a scan if the neighbours already known show that another metric fits no better."""
    reader, queries, found = _same_queries(case, other)
    known = reader.rank(queries, *flatten_rows(case.trial.truth.of(case.sample)[0]))
    rows = reader.rank(queries, *flatten_rows(found))
    at_most = 1 - reader.judge.misses(rows, known.slots, known.distances)[0].mean() / case.k
    return bool(at_most - recall >= LEAST_METRIC_GAIN)


def _recall_of_same_rows(case: Examination, other: Graph) -> float:
    reader, queries, found = _same_queries(case, other)
    own_metric = other.metric == case.graph.metric
    truth = case.trial.truth.of(case.sample) if own_metric else reader.nearest(queries)
    own, strangers = (
        reader.judge.misses(reader.rank(queries, *flatten_rows(rows)), *truth)[0].mean() / case.k
        for rows in (found, np.roll(found, 1, axis=0))
    )
    # A metric under which any rows would do, as when all distances tie, shows nothing.
    return float(1 - own) if strangers > 0.5 or own_metric else 0.0


def _nearest_is_linked(case: Examination, other: Graph) -> float:
    structure: Structure = case.structure
    live = np.flatnonzero(structure.live)
    slots = live[np.linspace(0, len(live) - 1, min(len(live), EXPERIMENT_QUERIES)).astype(int)]
    reader = QuerySource(other.allowing_all(), 1, None, case.reader.n_threads)
    queries, (offsets, entries) = (
        other.space.as_queries(slots),
        layers_of(case.graph)[0].to_csr(slots),
    )
    rows = reader.rank(queries, offsets, entries.astype(np.int64))
    misses, _, _ = reader.judge.misses(rows, *reader.nearest(queries, reader.judge.radii(rows)))
    return float(1 - misses.mean())


CAUSES = (low_search_effort, filtered, storage_precision, cancellation, metric_mismatch)
