"""Each promise of docs/recall.md, on data, sources and calls that are drawn at random.

GRAPHPROP_PROMISE_CASES sets the number of cases, which the calls share. A failure names its case,
and GRAPHPROP_PROMISE_CASE=number runs that one alone, for the calls that `-k` picks.
"""

import json
import os
import traceback
import zlib
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse
from scipy.sparse.csgraph import breadth_first_order, connected_components
from scipy.stats import binom

import graphprop as gp
import promise_sources as sources
from graphprop.audit.choosing import NeedsQueriesError
from graphprop.planning.search import preferring_walks
from libraries import library
from promise_data import POOL, Judge, draw_data, pick
from promise_sources import GRAPHS, INDEXES, draw_source
from reference import distances

CASES = int(os.environ.get("GRAPHPROP_PROMISE_CASES", 600))
ONLY = os.environ.get("GRAPHPROP_PROMISE_CASE")
#: How often each promise that rests on a sample may fail.
RISKS = {
    "a far graph is rejected": 0.01,
    "the interval holds the recall": 0.05,
    "a gate's verdict is right": 0.05,
    "the estimated range holds the recall": 0.05,
    "an estimated gate 2 points too high does not pass": 0.01,
    "the tuned setting reaches the target": 0.05,
    "the setting tuned on stand-ins reaches the target": 0.05,
    "the repaired graph reaches the target": 0.05,
    "the repaired index is no worse": 0.05,
    "the default classifier is within 2 points of the exact vote": 0.01,
}
#: A promise that is kept shows as many failures as are tolerated this rarely.
FALSE_ALARM = 1e-3
EXACT = 1e-9


class Case:
    """One case's random numbers and source, and the tally of promises that rest on a sample."""

    def __init__(self, call, number, folder, tally):
        self.rng = np.random.default_rng([zlib.crc32(call.encode()), number])
        self.number, self.folder, self.tally, self.about = number, folder, tally, None

    def source(self, makers, **options):
        self.about = draw_source(self.rng, self.folder, makers, **options)
        return self.about

    def pick(self, *options):
        return pick(self.rng, options)

    def run(self, function, *arguments, **options):
        """Call graphprop. The source must not change, and threads must not matter."""
        source, seed = self.about, int(self.rng.integers(2**32))
        before, points = source.state(), source.data.points.copy()
        threads = [{}] if function is gp.check_connected else [{"n_jobs": 1}, {"n_jobs": 3}]
        try:
            results = [
                function(source.wrap(), *arguments, rng=seed, **options, **jobs)
                for jobs in threads[: self.pick(1, 1, 1, 2)]
            ]
        finally:
            assert source.state() == before, "the source changed"
            assert np.array_equal(points, source.data.points), "the points changed"
        if function is gp.tune:  # times never repeat
            results = [
                replace(one, latency=None, tried=[replace(c, latency=None) for c in one.tried])
                for one in results
            ]
        told = {(str(one), json.dumps(one.to_dict(), allow_nan=False)) for one in results}
        assert len(told) == 1, f"threads changed the result: {[text for text, _ in told]}"
        return results[0]

    def expect(self, promise, kept, detail):
        self.tally.setdefault(promise, []).append(
            None if kept else f"case {self.number} ({self.about}): {detail}"
        )


class Truth:
    """What the source's own rows, or its own searches for the queries, are worth."""

    def __init__(self, source, queries=None, **how):
        self.source, self.judge = source, Judge(source.data, source.live, queries)
        self.stored = queries is None
        self.rows = source.own_rows() if self.stored else source.results(queries, source.k, **how)
        self.subjects = source.live if self.stored else np.ones(len(queries), bool)
        self.least, self.most = self.judge.recalls(self.rows, source.k)
        self.low, self.high = self.least[self.subjects].mean(), self.most[self.subjects].mean()
        self.leaks = source.leaks(self.rows)
        #: Two standard errors, for where the queries are only a sample of the truth.
        self.error = 2 * self.most.std() / np.sqrt(len(self.most))

    def subjects_named(self, names):
        return self.source.numbers(names) if self.stored else np.array(names, int)


def given_queries(case, source, counts=(5, 60, 500)):
    """Independent draws from the pool, whose mean recall is therefore the truth."""
    drawn = case.rng.integers(POOL, size=case.pick(*counts))
    return drawn, source.data.queries[drawn]


def are_new(queries, data):
    """Which queries are no stored row, even one that was rounded to bfloat16."""
    if data.metric == "cosine":
        return distances(queries, data.points, "cosine").min(axis=1) > 2.0**-14
    lengths = np.linalg.norm(queries.astype(float), axis=1)
    return distances(queries, data.points).min(axis=1) > 2.0**-7 * lengths


def knn_check(case):
    source = case.source(GRAPHS + INDEXES)
    queries = given_queries(case, source)[1] if source.search and case.pick(0, 1) else None
    epsilon, budget = case.pick(0.01, 0.01, 0.2), case.pick(None, None, None, 50, 3000)
    options = {"epsilon": epsilon, "max_queries": budget, "method": case.pick("auto", "paper")}
    result = case.run(gp.check_knn, source.k, queries=queries, **options)
    truth, witness = Truth(source, queries), result.witness
    assert bool(result) == (result.accepted is True)
    assert (result.accepted is False) == (witness is not None)
    assert budget is None or result.cost.queries <= budget
    needed = np.log(100) / epsilon
    if queries is not None and len(queries) < needed:
        assert not result
    elif budget is None and (queries is None or are_new(queries, source.data).sum() >= needed):
        assert result.accepted is not None
        if truth.high <= 1 - epsilon:
            case.expect("a far graph is rejected", not result, result)
    if witness is not None and source.repeatable:
        check_witness(witness, truth)


def check_witness(witness, truth):
    """Only a wrong row has a witness, so an exact graph is never rejected."""
    source, judge, (vertex,) = truth.source, truth.judge, truth.subjects_named([witness.vertex])
    assert truth.subjects[vertex]
    if witness.leaked:
        assert witness.leaked >= truth.leaks[vertex] > 0
        return
    assert truth.least[vertex] < 1, f"its row is right: {witness}"
    held, line = judge.held(truth.rows)[vertex], judge.table[vertex]
    if witness.neighbor is None:
        assert held.sum() < source.k
        return
    closer, neighbor = source.numbers([witness.closer, witness.neighbor])
    assert held[neighbor]
    assert not held[closer]
    assert line[closer] < line[neighbor]
    stated = [witness.closer_distance, witness.neighbor_distance, witness.neighbor_distance]
    true = [line[closer], line[neighbor], np.sort(line[held])[source.k - 1]]
    np.testing.assert_allclose(stated, true, rtol=EXACT, atol=judge.rounding(vertex))


def link_matrix(layers):
    rows = np.hstack(layers)
    starts, places = np.nonzero(rows >= 0)
    entries = np.ones(len(starts)), (starts, rows[starts, places])
    return scipy.sparse.csr_matrix(entries, shape=(len(rows),) * 2)


def links_of(source, index=None):
    if source.rows is not None:
        return None, [source.rows]
    return source.links(next(one for one in (index, source.loaded, source.object) if one))


def unreachable(source, index=None):
    entry, layers = links_of(source, index)
    if entry is None:
        return set()
    reached = breadth_first_order(link_matrix(layers), entry, return_predecessors=False)
    return set(np.flatnonzero(~source.deleted)) - set(reached)


def connectivity(case):
    source = case.source([*GRAPHS, sources.hnswlib, sources.faiss_hnsw])
    method = case.pick("auto", "exact", "sublinear")
    result = case.run(gp.check_connected, method=method)
    component = connected_components(link_matrix(links_of(source)[1]), directed=False)[1]
    connected = len(set(component[source.live])) == 1
    assert result.exact or method == "sublinear"
    if result:
        assert connected or not result.exact
    else:
        members = source.numbers(result.witness)
        assert not connected
        assert set(members) == set(
            np.flatnonzero(source.live & (component == component[members[0]]))
        )


def check_recall(case, result, truth, drawn=None):
    """`drawn` holds the row of the pool that each given query is."""
    assert 0 <= result.low <= result.value <= result.high <= 1, result
    assert sum(result.histogram) == result.samples
    if result.threshold is not None:
        assert bool(result) == (result.passed is True)
        assert result.passed is not True or result.low >= result.threshold
        assert result.passed is not False or result.high <= result.threshold or result.leaked
        assert result.passed is False or not result.leaked
    detail = f"truth {truth.high:.3f}; {result}"
    if result.estimated:
        assert "estimated" in str(result)
        low, high = truth.low - truth.error, truth.high + truth.error
        held = result.low <= high + EXACT and low - EXACT <= result.high
        case.expect("the estimated range holds the recall", held, detail)
        case.expect(
            "an estimated gate 2 points too high does not pass", result.low < high + 0.02, detail
        )
        return
    rows = truth.subjects_named(result.scores.ids.tolist())
    rows = rows if drawn is None else drawn[rows]
    if truth.source.repeatable:
        wrong = (result.scores.recall < truth.least[rows] - EXACT) | (
            result.scores.recall > truth.most[rows] + EXACT
        )
        assert not wrong.any(), f"{wrong.sum()} rows are misjudged: {detail}"
        assert result.leaked >= truth.leaks[rows].sum()
        assert not result.leaked or truth.source.name == "callable"
    held = result.low <= truth.high + EXACT and truth.low - EXACT <= result.high
    if result.exact:
        assert drawn is None
        assert len(set(rows)) == truth.subjects.sum()
        assert held or not truth.source.repeatable, detail
    if not (result.exact and truth.source.repeatable):
        case.expect("the interval holds the recall", held, detail)
    if result.passed is not None and not result.leaked:
        margin = truth.high - result.threshold if result.passed else result.threshold - truth.low
        case.expect("a gate's verdict is right", margin >= -EXACT, detail)


def recall_options(case, truth):
    threshold = float(np.clip(truth.high + case.pick(-0.1, -0.02, 0.005, 0.02), 0.01, 0.999))
    return case.pick({}, {"samples": 40}, {"margin": 0.1}, {"threshold": threshold})


def graph_recall(case):
    source = case.source(GRAPHS + INDEXES)
    truth = Truth(source)
    result = case.run(gp.graph_recall, source.k, **recall_options(case, truth))
    assert (result.kind, result.estimated) == ("graph", False)
    check_recall(case, result, truth)


def query_recall(case):
    source = case.source(INDEXES)
    truth, (drawn, queries) = Truth(source, source.data.queries), given_queries(case, source)
    result = case.run(gp.query_recall, source.k, queries=queries, **recall_options(case, truth))
    check_recall(case, result, truth, drawn)


def query_recall_without_queries(case, stored_rows=False):
    source = case.source([sources.hnswlib, sources.faiss_index, sources.usearch])
    truth = Truth(source, source.data.queries)
    queries = source.data.points[source.live][: case.pick(30, 300)] if stored_rows else None
    result = case.run(gp.query_recall, source.k, queries=queries, **recall_options(case, truth))
    assert result.estimated, result
    check_recall(case, result, truth)


def query_recall_of_stored_rows(case):
    query_recall_without_queries(case, stored_rows=True)


def tuning(case):
    source = case.source([sources.hnswlib, sources.faiss_tunable, sources.usearch])
    queries, target = case.pick(None, given_queries(case, source, [300])[1]), case.pick(0.8, 0.95)
    result = case.run(gp.tune, source.k, target=target, queries=queries)
    assert bool(result) == (result.reason is None)
    if result:
        assert result.recall.low >= target
        truth = Truth(source, source.data.queries, settings=result.settings)
        promise, room = "the tuned setting reaches the target", EXACT
        if result.recall.estimated:
            promise, room = "the setting tuned on stand-ins reaches the target", truth.error
        case.expect(promise, truth.high + room >= target, f"truth {truth.high:.3f}; {result}")


def diagnosis(case):
    source = case.source(GRAPHS + INDEXES)
    drawn, queries = (
        given_queries(case, source) if source.search and case.pick(0, 1) else [None] * 2
    )
    result = case.run(gp.diagnose, source.k, queries=queries)
    truth = Truth(source, None if result.recall.kind == "graph" else source.data.queries)
    check_recall(case, result.recall, truth, None if truth.stored else drawn)
    assert result.undecided or not (source.search and truth.stored)
    causes, present = [finding.cause for finding in result.findings], ~source.deleted
    assert (causes[:1] == ["filter_leak"]) == bool(result.recall.leaked)
    if source.options.get("metric") != "precomputed":
        group = np.unique(source.data.points + 0, axis=0, return_inverse=True)[1].ravel()
        groups = [np.flatnonzero(present & (group == one)) for one in set(group[present])]
        found = {frozenset(source.numbers(ids)) for ids in result.duplicate_groups}
        assert found == {frozenset(rows) for rows in groups if len(rows) > 1}
        zero = np.flatnonzero(present & ~source.data.points.any(axis=1))
        assert set(source.numbers(result.zero_vectors)) == set(zero)
    if source.rows is not None or source.links:
        layers = links_of(source)[1]
        assert set(source.numbers(result.unreachable)) == unreachable(source)
        sizes = Counter(connected_components(link_matrix(layers), directed=False)[1][present])
        assert list(result.component_sizes) == sorted(sizes.values(), reverse=True)
        bottom = link_matrix(layers[:1]).toarray() > 0
        np.fill_diagonal(bottom, False)
        for degrees, axis in (result.out_degrees, 1), (result.in_degrees, 0):
            assert list(degrees.counts) == np.bincount(bottom.sum(axis)[present]).tolist()


def graph_repair(case):
    source, target = case.source(GRAPHS, filters=False), case.pick(0.8, 0.99, 0.99, 1)
    has_default = source.k > 1 and source.rows.shape[1] < len(source.rows)  # neither 0 nor n
    k = case.pick(source.k, source.k, None if has_default else source.k)
    result = case.run(gp.repair, k, target=target)
    repaired, k, judge = result.repaired, result.after.k, Judge(source.data)
    if scipy.sparse.issparse(repaired):
        rows = sources.rows_of_matrix(repaired)
    elif isinstance(repaired, np.ndarray):
        rows = repaired.astype(int)
    else:
        rows = sources.rows_of_network(repaired, source.number)
    (least_before, _), (_, most) = judge.recalls(source.rows, k), judge.recalls(rows, k)
    assert (most >= least_before).all(), "a row got worse"
    old, new = judge.held(source.rows), judge.held(rows)
    runner_up = np.sort(judge.table)[:, k] - judge.rounding(np.arange(len(rows)))
    true = judge.table < runner_up[:, None] - EXACT * np.abs(judge.table).clip(max=1e300)
    assert not (old & true & ~new).any(), "a row lost a true neighbour"
    ways = 2 if source.name == "Graph" else 1
    assert result.edges_added * ways == (new & ~old).sum()
    assert result.edges_removed * ways == (old & ~new).sum()
    assert target < 1 or most.min() == 1
    detail = f"truth {most.mean():.3f}; {result}"
    case.expect("the repaired graph reaches the target", most.mean() >= target - EXACT, detail)
    held = result.after.low - EXACT <= most.mean() <= result.after.high + EXACT
    case.expect("the interval holds the recall", held, detail)


def graph_repair_by_walking(case):
    graph_repair(case)


def index_repair(case):
    source = case.source([sources.hnswlib, sources.faiss_hnsw], filters=False)
    queries = case.pick(None, given_queries(case, source, [300])[1])
    result = case.run(gp.repair, source.k, queries=queries)
    assert result.unreachable_before == len(unreachable(source))
    assert result.unreachable_after == len(unreachable(source, result.repaired))
    assert result.held_back or not result.unreachable_after
    before = Truth(source, source.data.queries)
    after = Truth(
        source, source.data.queries, index=result.repaired, settings=result.after.settings
    )
    gain = after.most - before.most
    kept = gain.mean() + 2 * gain.std() / np.sqrt(POOL) >= -0.002
    case.expect("the repaired index is no worse", kept, f"gain {gain.mean():.4f}; {result}")


def exact_neighbors(case):
    case.about = data = draw_data(case.rng)
    queries = case.pick(None, data.queries[: case.pick(1, 7, POOL)])
    judge, k = Judge(data, None, queries), min(case.pick(1, 10, 100), len(data.points) - 1)
    held = data.points
    if held.dtype != "f2" and case.pick(0, 0, 0, 1):
        held = scipy.sparse.csr_array(held)
    ids, found = gp.exact_neighbors(held, queries, k, metric=data.metric, n_jobs=1)
    assert (judge.held(ids).sum(axis=1) == k).all()
    room = np.reshape(judge.rounding(np.arange(len(ids))), (-1, 1))
    for true in np.take_along_axis(judge.table, ids, 1), judge.nearest(True, k)[1]:
        assert (np.abs(found - true) <= room + EXACT * np.abs(true)).all()
    assert (np.diff(ids)[np.diff(found) == 0] > 0).all(), "ties break by id"
    again = gp.exact_neighbors(held, queries, k, metric=data.metric, n_jobs=3)
    np.testing.assert_array_equal(again, (ids, found))


def check_votes(case, model, data, live=None):
    queries, k = np.vstack([data.queries[:150], data.points[:50]]), model.n_neighbors
    votes, answers = k * model.predict_proba(queries), model.predict(queries)
    judge, members = Judge(data, live, queries), 1.0 * (data.labels[:, None] == model.classes_)
    kth = judge.nearest(True, k)[1][:, -1:]
    room = np.reshape(judge.rounding(np.arange(len(queries))), (-1, 1)) + EXACT * np.abs(kth)
    fewest, most = (judge.table < kth - room) @ members, (judge.table <= kth + room) @ members
    chosen = np.arange(len(votes)), np.searchsorted(model.classes_, answers)
    if model.strategy == "exact":
        assert ((fewest - 1e-4 <= votes) & (votes <= most + 1e-4)).all()
        assert (votes[chosen] == votes.max(axis=1)).all()
    else:
        agreement = np.mean(most[chosen] >= fewest.max(axis=1))
        promise = "the default classifier is within 2 points of the exact vote"
        case.expect(promise, agreement >= 0.98, f"{agreement:.3f} agree")
    assert (model.set_params(n_jobs=3).predict(queries[::-7]) == answers[::-7]).all()


def classifier(case):
    case.about = data = draw_data(case.rng)
    k, strategy = min(case.pick(1, 1, 5, 15), len(data.points)), case.pick("exact", "adaptive")
    model = gp.CutClassifier(k, strategy=strategy, metric=data.metric, n_jobs=1, random_state=0)
    check_votes(case, model.fit(data.points, data.labels), data)


def classifier_by_walking(case):
    case.pick(classifier, classifier_from_graph)(case)


def classifier_from_graph(case):
    source = case.source(
        [sources.sparse_matrix, sources.network, sources.hnswlib, sources.faiss_hnsw]
    )
    labels, before = dict(zip(source.ids, source.data.labels, strict=True)), source.state()
    options = {"n_neighbors": source.k, "strategy": case.pick("exact", "adaptive", "adaptive")}
    model = gp.CutClassifier.from_graph(source.wrap(), labels, n_jobs=1, random_state=0, **options)
    check_votes(case, model, source.data, source.live)
    assert source.state() == before


CALLS = [
    knn_check,
    connectivity,
    graph_recall,
    query_recall,
    query_recall_without_queries,
    query_recall_of_stored_rows,
    tuning,
    diagnosis,
    graph_repair,
    graph_repair_by_walking,
    index_repair,
    exact_neighbors,
    classifier,
    classifier_from_graph,
    classifier_by_walking,
]


@pytest.fixture
def one_faiss_thread():
    """faiss builds the same index twice only on one thread."""
    faiss = library("faiss")
    before = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)
    yield
    faiss.omp_set_num_threads(before)


@pytest.fixture
def classifier_walks():
    with preferring_walks(above=20):
        yield


@pytest.mark.usefixtures("one_faiss_thread")
@pytest.mark.parametrize("call", CALLS, ids=lambda call: call.__name__)
def test_promises(call, tmp_path, request):
    if call is graph_repair_by_walking:
        request.getfixturevalue("always_walk")
    if call is classifier_by_walking:
        request.getfixturevalue("classifier_walks")
    numbers = [int(ONLY)] if ONLY else range(-(-CASES // len(CALLS)))
    tally, broken, refused = {}, [], 0
    for number in numbers:
        case = Case(call.__name__, number, tmp_path, tally)
        try:
            call(case)
        except NeedsQueriesError:  # every source is sound, so no other refusal is right
            refused += 1
        except Exception as error:
            if ONLY:
                raise
            place = traceback.extract_tb(error.__traceback__)[-1]
            what = f"{place.name}:{place.lineno}: {error!r:.300}"
            broken.append(f"case {number} ({case.about}): {what}")
    print(f"\n{call.__name__}: {len(numbers)} cases, {refused} refused, {len(broken)} broken")
    for promise, outcomes in tally.items():
        failures = [*filter(None, outcomes)]
        print(f"  {promise}: {len(outcomes) - len(failures)} of {len(outcomes)}")
        print("".join(f"    {failure}\n" for failure in failures), end="")
        if len(failures) > binom.isf(FALSE_ALARM, len(outcomes), RISKS[promise]):
            broken.append(f"{promise}: failed in {len(failures)} of {len(outcomes)} cases")
    if broken:
        pytest.fail("\n".join(broken), pytrace=False)
