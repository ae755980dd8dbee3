"""Causes of low recall that an experiment confirms: change one thing, and measure again."""

from typing import Any

import numpy as np

from ..._core.oracle import flatten_rows
from ...audit.choosing import best_source
from ...audit.grading import GOOD_RECALL
from ...audit.trial import FixedSample
from ...results import describe_settings
from ..findings import CLEAR_GAIN, EXPERIMENT_QUERIES, Examination, Finding
from .effort import AIM, advice_to_raise

CANDIDATES_A_NEIGHBOR = 8
LARGE_BATCH_VALUES = 2**18


def filter_leak(case: Examination) -> Finding:
    searches, partitioned = case.now.result.samples, case.graph.partition is not None
    what, forbidden = "searches returned", case.now.result.forbidden()
    advice = (
        "Make the search apply the filter, or check that `allowed` names the same ids as it does."
    )
    if partitioned:
        advice = (
            "Make the search keep to its partition, or check that each point has the right label."
        )
    if case.source.oracle is not None:
        what, advice = "rows hold", "Find the neighbours in each partition, or check the labels."
    return Finding(
        "filter_leak",
        f"{searches:,} {what} {case.leaked:,} ids {forbidden}.",
        {"leaked": case.leaked, "searches": searches},
        f"{advice} Recall cannot be judged until then.",
        min(case.leaked / (searches * case.k), 1),
        f"the {what} ids {forbidden}",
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
        metric = case.now.result.metric
        advice.append(f"Check that it was built from these points, in this order, under {metric}.")
    if case.source.oracle is not None:
        mend = "If so, mend it with `repair`." if advice else "Mend it with `repair`."
        advice.append(structure.remedy_for_rows(mend))
    elif case.effort is None and graph.settings:
        settings = describe_settings(graph.settings)
        advice.insert(0, f"Give `tune` a `grid` of other settings, as only {settings} was tried.")
    elif case.effort is None:
        advice.append("It offers no search setting, so more effort was not tried.")
    elif structure.has_links:
        advice.append("A build with more links a point may do better.")
    if graph.lossy:
        advice.append("Pass the original `points`, so that the loss to compression can be judged.")
    if graph.partition and graph.searcher and graph.searcher.is_function:
        advice.append("A function cannot be searched without its partition, so that was not tried.")
    summary = f"Recall is {case.recall:.3f}, and no cause was found for most of the misses."
    if ruled_out:
        summary += f" Ruled out: {', '.join(ruled_out)}."
    evidence = {"recall": case.recall, "ruled_out": ruled_out}
    if case.effort is not None:
        evidence["recall_at_full_effort"] = case.best.result.value
    remedy = (
        " ".join(advice)
        or "Compare its results with those of `exact_neighbors` for the worst rows."
    )
    return Finding("unexplained", summary, evidence, remedy, 1 - case.recall, "no cause was found")


def filtered(case: Examination) -> Finding | None:
    graph, source = case.graph, case.source
    own_filter = graph.about.has_own_filter  # it cannot be lifted, and its share is unknown
    partition = graph.partition if graph.is_index else None
    if not case.low or (graph.allowed is None and partition is None and not own_filter):
        return None
    share, unfiltered = len(graph) / int(case.structure.live.sum()), None
    if partition is not None:
        sizes = partition.take(graph.eligible_slots).sizes
        share *= float(np.median(sizes[case.within])) / len(graph)
    empty = float(np.mean(case.shortfall(case.now) / case.wanted.clip(min=1)))
    liftable = graph.allowed is not None or (partition is not None and not own_filter)
    if liftable and (whole := graph.unfiltered()) is not None:
        whole = whole.without(case.structure.non_finite)
        whole.partition = None
        open_source = best_source(whole, case.k, source.queries, case.rng, source.n_threads)
        unfiltered = FixedSample(open_source, EXPERIMENT_QUERIES, case.rng).measure().result.value
    if (empty if unfiltered is None else unfiltered - case.recall) < CLEAR_GAIN:
        case.ruled_out += [] if unfiltered is None else ["the filter"]
        return None
    limit = "The filter admits" if partition is None else "A typical query's partition holds"
    summary = "" if own_filter else f"{limit} {share:.1%} of the points. "
    if unfiltered is None:
        summary += f"The filtered searches return {empty:.0%} fewer results than were asked for."
    else:
        summary += f"Recall is {case.recall:.3f} with the filter, and {unfiltered:.3f} without it."
    return Finding(
        "filter",
        summary,
        {
            "allowed_share": None if own_filter else share,
            "recall": case.recall,
            "unfiltered_recall": unfiltered,
            "empty_slots": empty,
        },
        _remedy_for_filter(case),
        (1 if unfiltered is None else unfiltered) - case.recall,
        "the filter discards too many of the points that a search meets"
        if partition is None
        else "most of the points that a search meets belong to other partitions",
    )


def _remedy_for_filter(case: Examination) -> str:
    exactly = "search the allowed points exactly"
    if (effort := case.effort) is None:
        return f"Filter during the search rather than after it, or {exactly}."
    for value, one in sorted(effort.measured.items()):
        if one.result.value >= AIM:
            line = advice_to_raise(
                case.graph, {effort.name: value}, f"gives {one.result.value:.2f}"
            )
            return f"{line} Or {exactly}."
    return f"Raise {effort.name} for filtered searches, or {exactly}."


def storage_precision(case: Examination) -> Finding | None:
    """Search the stored vectors exactly, and judge that by the user's."""
    if not case.low or (limit := case.exact_on_stored) is None:
        return None
    if 1 - limit < CLEAR_GAIN:
        case.ruled_out.append("storage precision")
        return None
    advice = "Store the vectors with more bits, or fetch more results and rank them by your points."
    if not case.graph.about.lossy:
        advice = "Subtract the mean from points and queries before indexing."
    advice += " If the loss surprises you, check that these are the points that were indexed."
    return Finding(
        "storage_precision",
        f"The index stores coarse copies of the vectors. An exact search of them gets {limit:.3f}.",
        {"recall": case.recall, "recall_of_exact_search_on_stored": limit},
        advice,
        1 - limit,
        "the index stores its vectors too coarsely",
    )


def cancellation(case: Examination) -> Finding | None:
    """Rank true neighbours by |q|^2 + |x|^2 - 2 q.x in float32, as matrix products do."""
    graph, source = case.graph, case.source
    if not source.space.dense or graph.metric != "euclidean":
        return None
    queries = source.prepare(case.sample)
    vectors, radii = np.asarray(queries.vectors), case.fixed.truth.of(case.sample)[1]
    radii = radii.max(axis=1, where=np.isfinite(radii), initial=0)
    length, radius = float(np.median(np.linalg.norm(vectors, axis=1))), float(np.median(radii))
    if length**2 * 2.0**-24 < 1e-4 * radius**2:
        case.ruled_out.append("float32 cancellation")
        return None
    recall = min(case.best.result.value, _in_one_large_batch(case))
    count = min(CANDIDATES_A_NEIGHBOR * case.k, len(graph) - 1, 2000)
    candidates, _ = source.nearest(queries, k=max(count, case.k), within=case.within)

    def recall_around(centre: Any) -> float:
        found = []
        for query, padded in zip((vectors - centre).astype("f4"), candidates, strict=True):
            slots = padded[padded >= 0]
            rows = (source.space.vectors(slots) - centre).astype("f4")
            squares = (rows * rows).sum(axis=1) + query @ query - 2 * (rows * query).sum(axis=1)
            found.append(slots[np.lexsort((slots, squares))[: case.k]])
        rows_found = source.rank(queries, *flatten_rows(found), within=case.within)
        return float(case.fixed.truth.recalls(case.sample, rows_found).mean())

    if recall >= GOOD_RECALL:
        return None
    as_given, centred = recall_around(np.zeros(1)), recall_around(vectors.mean(axis=0))
    if 1 - as_given < max(CLEAR_GAIN, (1 - recall) / 4):
        case.ruled_out.append("float32 cancellation")
        return None
    return Finding(
        "cancellation",
        f"Points lie {length:.3g} from the origin but {radius:.3g} from their neighbours, so "
        f"float32 rounding hides which is nearest. In a large batch, recall is {recall:.3f}.",
        {"recall": recall, "float32_product_recall": as_given, "recall_when_centred": centred},
        "Subtract the mean from points and queries before indexing.",
        1 - recall,
        "the points lie too far from the origin for float32 to rank them in a large batch",
    )


def _in_one_large_batch(case: Examination) -> float:
    """Libraries turn to matrix products only for large batches, which a sample may not be."""
    if not (case.graph.searcher and case.graph.searcher.depends_on_batch):
        return 1.0
    repeats = -(-min(LARGE_BATCH_VALUES // case.source.space.dim, 2**16) // len(case.sample))
    sample = np.tile(case.sample, repeats)
    return float(case.fixed.truth.recalls(sample, case.source.rows(sample)).mean())
