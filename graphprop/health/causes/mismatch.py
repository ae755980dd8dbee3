"""An index that holds other vectors than the user's points, or the same ones under other ids."""

import numpy as np

from ..._core.points.space import DenseSpace
from ..._core.typing import Array, Floats, Mask, Slots
from ...audit.source import QuerySource
from ...exact import Scanner
from ...graph.metrics import row_norms
from ..findings import CLEAR_GAIN, EXPERIMENT_QUERIES, Examination, Finding
from .structural import EXAMPLES

# Comparing this many coordinates, or rows, takes a few milliseconds.
VALUES_COMPARED, FEWEST_COMPARED = 2**19, 512
# A copy of a vector may have been rounded, at worst to bfloat16 and at best to float32.
COARSEST_ROUNDING, FINEST_ROUNDING = 2.0**-7, 2.0**-20
LEAST_HALF = float(np.finfo(np.float16).smallest_normal)
# Where points lie far from the origin, a move by this share of their spread is more than rounding.
SHARE_OF_SPREAD = 0.1
# Compression gives a vector the nearest code. It is suspect if a tenth of other codes are nearer,
# and its error is three times the usual one; and all are, if that many are nearer to most.
RIVALS, NEARER_RIVALS, TIMES_USUAL_ERROR = 64, 0.1, 3
# Rounding can send a vector to another list, and so to a worse code, but does so to few.
MANY_RECODED, MOST_ACCOUNTED_FOR = 0.02, 0.9
# New vectors get a code that the index lacks about as often as one that it holds once. Renamed
# ones never do.
TIMES_ABSENT, FEWEST_SINGLE = 4, 10
POINTS_SEARCHED = 500
# A result is far if a quarter of random points are nearer. Fewer far points may be outliers.
FAR_QUANTILE, FEWEST_FAR = 0.25, 10
# Points that are as the source knows them are nearly all at home, and changed ones hardly ever.
AT_HOME, ASTRAY = 0.8, 0.2
# Renaming is one to one. A search among other vectors returns the same few for many points.
ONE_TO_ONE = 0.9


def mismatch(case: Examination) -> Finding | None:
    if case.graph.searcher is None:
        return None
    by_vectors = _compare_with_stored(case)
    # Exact vectors settle it. Compressed ones show only that they are not the user's.
    settled = case.stored is not None and not (by_vectors and case.graph.about.lossy)
    settled |= case.source.oracle is not None  # no search says anything about stored rows
    if settled or not case.low or (by_vectors and by_vectors.cause == "id_mismatch"):
        return by_vectors
    return _search_for_own_points(case) or by_vectors


def changed_points(case: Examination) -> Finding | None:
    """Look for stale points where no vectors are shown: in stored rows, or behind a function.

    An approximate search returns near misses, and a broken one far points that are themselves at
    home: a search for one finds it, or its own row holds a true neighbour. A changed point is
    returned where it used to be, and is not at home where it is now.
    """
    graph, source, sample = case.graph, case.source, case.sample
    if not case.low or case.stored is not None or (graph.uses_stored_points and graph.is_index):
        return None
    queries, found = source.prepare(sample), case.best.found[: len(sample)]
    landmarks = graph.slots_at(np.random.default_rng(0).permutation(len(graph))[:RIVALS])
    scanner = Scanner(source.space, np.sort(landmarks), source.n_threads)
    reach = scanner.nearest(queries, int(FAR_QUANTILE * len(landmarks)) + 1)[1][:, -1:]
    rows = source.rank_found(queries, found, within=case.within)
    radii = case.fixed.truth.of(sample)[1][:, -1:]
    near = (rows.slots >= 0) & (rows.distances <= radii)
    # The whole row of a changed point is far, which says nothing about those in it.
    far = (rows.slots >= 0) & (rows.distances > np.maximum(reach, radii)) & near[:, :1]
    suspects, controls = (np.unique(rows.slots[mask])[:EXPERIMENT_QUERIES] for mask in (far, near))
    if len(suspects) < FEWEST_FAR or not case.accounts_for_misses(4 * far.mean()):
        return None

    def at_home(slots: Slots) -> Mask:
        if graph.is_index:
            return np.asarray((_results_for(case, slots) == slots[:, None]).any(axis=1))
        own = QuerySource(graph, case.k, None, source.n_threads)
        eligible = graph.eligible_slots
        return (
            own.score(slots if eligible is None else np.searchsorted(eligible, slots)).recalls > 0
        )

    if (home := at_home(suspects)).mean() > ASTRAY or at_home(controls).mean() < AT_HOME:
        return None
    examples = graph.ids.of(suspects[~home][:EXAMPLES]).tolist()
    sign = "a search for their own vectors misses them"
    remedy = "Index your points again"
    if not graph.is_index:
        sign, remedy = "their own rows hold no true neighbour", "Find the neighbours again"
    return Finding(
        "stale_points",
        f"{far.mean():.0%} of the neighbours given are far away, such as {examples[0]!r}, and "
        f"{sign}. Those points seem to have changed, or to be in another order.",
        {"far_share": float(far.mean()), "examples": examples},
        f"{remedy}, or pass the points that it was built from, in their order.",
        1 - case.recall,
        "your points are not all those that it was built from",
    )


def _id_mismatch(case: Examination, slots: Slots, others: Slots, share: float) -> Finding:
    ids, example = case.graph.ids, case.graph.ids.one
    pairs = zip(ids.of(slots[:EXAMPLES]).tolist(), ids.of(others[:EXAMPLES]).tolist(), strict=True)
    return Finding(
        "id_mismatch",
        f"The index knows about {share:.0%} of your points by another id: your point "
        f"{example(slots[0])!r} is its {example(others[0])!r}.",
        {"share": share, "examples": list(pairs)},
        "Check the table that turns the index's ids into yours, and the order of the points. "
        "Positions shift when rows are deleted, sorted or shuffled.",
        max(share, 1 - case.recall if case.accounts_for_misses(share) else 0),
        "the index's ids do not match those of your points",
    )


def _compare_with_stored(case: Examination) -> Finding | None:
    graph, stored = case.graph, case.stored
    if stored is None or graph.uses_stored_points:
        return None
    live = np.flatnonzero(case.structure.live)
    count = min(max(VALUES_COMPARED // stored.dim, FEWEST_COMPARED), len(live))
    slots = np.sort(np.random.default_rng(0).choice(live, count, replace=False))
    by_direction = "cosine" in (graph.metric, graph.about.metric)
    ours, theirs = (_rows(one.vectors(slots), by_direction) for one in (graph.space, stored))
    errors, rounding = row_norms(ours - theirs), _rounding(ours, graph.about.lossy)
    differs, expected, ambiguous = errors > rounding, ours, False
    # Half precision keeps within the rounding allowed for, unless the values underflow.
    rounded = (
        graph.about.half_precision
        and np.abs(_rows(graph.space.vectors(slots), False)).mean() > LEAST_HALF
    )
    if graph.about.lossy and not rounded and differs.any():
        beyond = _beyond_compression(ours, theirs, errors)
        if (again := graph.about.compress(np.asarray(graph.space.vectors(slots)))) is not None:
            expected = _rows(again, by_direction)
            usual = row_norms(ours - expected)
            beyond |= errors > TIMES_USUAL_ERROR * usual.clip(min=np.median(usual))
            # Where compressing again gives the index's own codes, a worse code is another vector's.
            worse = errors > usual + 2 * rounding
            same = row_norms(expected - theirs) <= FINEST_ROUNDING * row_norms(theirs)
            if worse.mean() > MANY_RECODED and (same | worse).mean() > MOST_ACCOUNTED_FOR:
                beyond |= worse
        differs &= beyond
    if not differs.any():
        case.ruled_out.append("stale points or mixed-up ids")
        return None
    share, some = float(differs.mean()), np.flatnonzero(differs)[:: differs.sum() // 100 + 1]
    if dense := stored.dense:
        space = DenseSpace(dense.points, "cosine" if by_direction else "euclidean", dense.rows)
        scanner = Scanner(space, live, case.source.n_threads)
        nearest = scanner.nearest(space.query_probes(expected[some]), min(2, len(live)))[0]
        moved, shared = (
            row_norms(expected[some] - _rows(space.vectors(others), by_direction)) <= rounding[some]
            for others in (nearest[:, 0], nearest[:, -1])
        )
        is_renamed = moved.mean() > 0.5
        if expected is not ours:  # a code that several points share may be met by chance
            absent, moved = int((~moved).sum()), moved & ~shared
            is_renamed = moved.sum() >= max(
                TIMES_ABSENT * absent, min(FEWEST_SINGLE, len(some) / 2)
            )
            ambiguous = not is_renamed and absent < len(some) / 2
        if is_renamed:
            return _id_mismatch(case, slots[some[moved]], nearest[moved, 0], share)
    advice = "Index your points again, or pass the ones that were indexed, in their order."
    if row_norms(_rows(ours[some], True) - _rows(theirs[some], True)).max() < COARSEST_ROUNDING:
        advice = "They differ only in length, so scale your points and queries as the index's were."
    examples = graph.ids.of(slots[differs][:EXAMPLES]).tolist()
    return Finding(
        "stale_points",
        f"{differs.sum():,} of the {count:,} points that were compared differ from the vector that "
        f"the index holds under their id, such as {examples[0]!r}."
        + " Its codes are too coarse to tell changed points from mixed-up ids."
        * ambiguous,
        {"count": int(differs.sum()), "compared": count, "share": share, "examples": examples},
        advice,
        # Each stale point is missed where it should be, and found where it should not.
        max(share, 1 - case.recall if case.accounts_for_misses(2 * share) else 0),
        "your points are not all the vectors that the index holds",
    )


def _rows(vectors: Array | None, unit: bool) -> Floats:
    rows: Floats = np.asarray(vectors, np.float64)
    return rows / row_norms(rows)[:, None].clip(min=np.finfo(float).tiny) if unit else rows


def _rounding(rows: Floats, lossy: bool) -> Floats:
    """Return how far rounding may have moved each row."""
    lengths = row_norms(rows)
    lengths = lengths.clip(min=np.median(lengths))
    spread = np.inf if lossy else np.median(row_norms(rows - np.roll(rows, 1, axis=0)))
    least, most = FINEST_ROUNDING * lengths, COARSEST_ROUNDING * lengths
    return np.asarray(np.clip(SHARE_OF_SPREAD * spread, least, most))


def _beyond_compression(ours: Floats, theirs: Floats, errors: Floats) -> Mask:
    rivals = DenseSpace(theirs[:: len(theirs) // RIVALS + 1], "euclidean")
    rank, queries = int(NEARER_RIVALS * rivals.size) + 1, rivals.query_probes(ours)
    reach = Scanner(rivals, None, 1).nearest(queries, rank)[1][:, -1]
    suspect: Mask = reach < errors * (1 - FINEST_ROUNDING)
    if suspect.mean() > 0.5:
        return suspect
    return suspect & (errors > TIMES_USUAL_ERROR * np.median(errors[~suspect]))


def _results_for(case: Examination, slots: Slots) -> Slots:
    """Search for some of the user's points, at full effort."""
    graph, vectors = case.graph.with_settings(**case.best.result.settings), case.graph.space.vectors
    within = graph.partitions_of(slots)
    return graph.search(np.asarray(vectors(slots)), case.k, case.source.n_threads, within=within)


def _search_for_own_points(case: Examination) -> Finding | None:
    """Rename true neighbours by what a search for each returns, and see if recall comes back."""
    source, k = case.source, case.k
    sample = case.fixed.sample[: min(max(POINTS_SEARCHED // k, 1), EXPERIMENT_QUERIES)]
    truth = case.fixed.truth.of(sample)[0]
    slots = np.unique(truth[truth >= 0])
    if not len(slots):
        return None
    returned = _results_for(case, slots)[:, 0]
    queries, within = source.space.as_queries(slots), case.graph.partitions_of(slots)
    # A near neighbour in the point's place is an ordinary miss, or a copy.
    distances = source.rank_found(queries, returned[:, None], within=within).distances[:, 0]
    moved = np.isfinite(distances) & (distances > source.nearest(queries, within=within)[1][:, -1])
    renamed = np.where(moved, returned, slots)[np.searchsorted(slots, truth)]
    renamed[truth < 0] = -1

    def overlap(wanted: Slots) -> float:
        rows = zip(wanted, case.best.found[: len(sample)], strict=True)
        return float(np.mean([len(np.intersect1d(one, found)) for one, found in rows]) / k)

    gain = overlap(renamed) - overlap(truth)
    distinct = len(np.unique(returned[moved])) >= ONE_TO_ONE * moved.sum()
    if not (distinct and gain >= CLEAR_GAIN and case.accounts_for_misses(gain)):
        case.ruled_out.append("mixed-up ids")
        return None
    return _id_mismatch(case, slots[moved], returned[moved], float(moved.mean()))
