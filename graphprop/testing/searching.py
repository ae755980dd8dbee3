"""Checks of an adapter's search, and of the algorithms on top of it."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from ..audit import check_knn, graph_recall, query_recall
from ..classify import CutClassifier
from ..errors import InputError
from ..graph import Graph
from .tested import (
    AdapterUnderTest,
    K,
    NotOffered,
    Rows,
    agreement,
    applies_if,
    at_most_effort,
    expect,
    recall_of,
)

LEAST_REPLAY_AGREEMENT = 0.9  # rounding and ties send a few searches another way
LEAST_CLASSIFIER_AGREEMENT = 0.9  # a walk may miss a point that few links lead to
CONCURRENT_ROUNDS = 8  # a race needs several chances to show


def search(tested: AdapterUnderTest) -> None:
    """It returns the library's results, nearest first, for any batch and any k."""
    graph, queries, table = tested.graph, tested.queries, tested.to_queries
    applies_if(graph.searcher)
    rows = tested.searched(graph, queries)
    if tested.own_search is not None:
        own = tested.from_ids(tested.own_search(queries, K))
        tested.expect_same(rows, own, "it differs from the library's own search")
    if not graph.about.lossy:
        slack = 1e-4 * np.abs(table).max()
        steps = (np.diff(line[row]) for row, line in zip(rows, table, strict=True))
        expect(all((step >= -slack).all() for step in steps), "results are not nearest first")
    singly = [tested.searched(graph, query[None])[0] for query in queries]
    tested.expect_same(rows, singly, "a query alone has other results than in a batch")
    doubles = tested.searched(graph, np.asfortranarray(queries, np.float64))
    tested.expect_same(rows, doubles, "float64 queries in Fortran order have other results")
    for k in (1, tested.size):
        tested.searched(graph, queries[:3], k)
    best = tested.searched(at_most_effort(graph), queries)
    tested.expect_recall(best, table, K, "the search at its highest settings")
    if graph.layers is not None and graph.layers.beam_setting is not None:
        prepared = graph.space.query_probes(queries)
        replayed = graph.layers.replay(graph.space, prepared, K, graph.settings, graph.eligible, 1)
        share = agreement(rows, tested.from_slots(replayed))
        expect(
            share >= LEAST_REPLAY_AGREEMENT * (tested.min_recall if graph.about.lossy else 1),
            f"it has a `beam_setting`, but an HNSW search of its links agrees on only {share:.1%}",
        )


def settings(tested: AdapterUnderTest) -> None:
    """A higher setting searches harder, and holds for one call only."""
    graph, queries, table = tested.graph, tested.queries, tested.to_queries
    tunable = graph.tunable
    applies_if(tunable or graph.settings)
    graph.with_settings(**graph.settings)  # the source's own values must be valid ones
    before = tested.searched(graph, queries)
    laziest = graph.with_settings(**{name: one.lowest for name, one in tunable.items()})
    low, high = (tested.searched(view, queries) for view in (laziest, at_most_effort(graph)))
    least, most = recall_of(low, table, K), recall_of(high, table, K)
    # Rounded vectors can make a thorough search miss what a lazy one finds by luck.
    expect(
        most > least or least == 1 or (graph.about.lossy and most > least - 0.05),
        f"recall is {least:.3f} at the lowest settings and {most:.3f} at the highest",
    )
    tested.expect_same(before, tested.searched(graph, queries), "a setting outlasted its call")


def filter(tested: AdapterUnderTest) -> None:
    """A filter is kept to, or refused with an `InputError`; it is never ignored."""
    applies_if(tested.graph.searcher and not tested.graph.searcher.is_function)
    admitted = np.arange(tested.size) % 3 == 0
    graph = at_most_effort(tested.wrap(tested.source, allowed=tested.ids[admitted]))
    try:
        rows = tested.from_slots(graph.search(tested.queries, K, 1))
    except InputError:
        raise NotOffered from None
    expect(all(admitted[row].all() for row in rows), "it returned a point that is not allowed")
    table = np.where(admitted, tested.to_queries, np.inf)
    tested.expect_recall(rows, table, K, "a filtered search at the highest settings")


def threads(tested: AdapterUnderTest) -> None:
    """Results depend neither on `n_threads` nor on what other threads are searching."""
    graph = tested.graph
    applies_if(graph.searcher)
    on_one, on_two = (tested.searched(graph, tested.queries, K, count) for count in (1, 2))
    tested.expect_same(on_one, on_two, "two threads have other results than one")
    # Two wrappers of one source share whatever state the source has.
    other = replace(tested, given_ids=tested.ids)
    lowest = {name: one.lowest for name, one in graph.tunable.items()}
    jobs = [
        (tested, graph.with_settings(**lowest), tested.queries),
        (tested, at_most_effort(graph), tested.queries[::-1]),
        (other, other.graph.with_settings(**lowest), np.roll(tested.queries, 1, axis=0)),
    ]
    alone = [AdapterUnderTest.searched(*job) for job in jobs]
    with ThreadPoolExecutor(len(jobs)) as pool:
        together = list(
            pool.map(lambda job: AdapterUnderTest.searched(*job), jobs * CONCURRENT_ROUNDS)
        )
    for expected, rows in zip(alone * CONCURRENT_ROUNDS, together, strict=True):
        tested.expect_same(expected, rows, "concurrent searches disturb one another")


def recall(tested: AdapterUnderTest) -> None:
    """Both recalls and the tester say what brute force says of the adapter's rows."""
    graph, table = tested.graph, tested.between_points
    k = min(graph.resolve_k(None), K)
    rows = _rows_of_points(tested, graph, k)
    exact = graph.oracle is not None or tested.repeatable
    truth = recall_of(rows, table, k)
    pairs = [("graph", graph_recall(graph, k, samples=tested.size).value, truth)]
    if graph.searcher:
        queries = tested.queries
        found = recall_of(tested.searched(graph, queries), tested.to_queries, K)
        measured = query_recall(graph, K, queries=queries, samples=len(queries)).value
        pairs.append(("query", measured, found))
    for kind, value, expected in pairs:
        # graphprop counts as ties what float32 cannot tell apart.
        expect(
            abs(value - expected) <= (0.005 if tested.repeatable else 0.1),
            f"{kind} recall is {value:.4f}, but brute force gives {expected:.4f}",
        )
    witness = check_knn(graph, k, epsilon=1 / tested.size, rng=0).witness
    expect(witness is not None or truth > 0.9, f"a graph of recall {truth:.3f} was accepted")
    if exact and witness is not None and witness.closer is not None:
        me, closer, listed = (
            tested.row_of_id[one] for one in (witness.vertex, witness.closer, witness.neighbor)
        )
        expect(
            table[me, closer] < table[me, listed] and closer not in rows[me] and listed in rows[me],
            f"the witness is false: {witness}",
        )


def _rows_of_points(tested: AdapterUnderTest, graph: Graph, k: int) -> Rows:
    if graph.oracle is not None:
        return tested.stored_rows(graph)
    found = tested.searched(graph, tested.points, k + 1)
    return [[one for one in row if one != me][:k] for me, row in enumerate(found)]


def classify(tested: AdapterUnderTest) -> None:
    """A thorough walk of the links ends at the class of the nearest point."""
    applies_if(tested.graph.layers is not None)
    first = tested.points[:, 0]
    labels = (first > np.median(first)).astype(int)
    model = CutClassifier.from_graph(
        tested.graph, labels, strategy="hnsw", effort=tested.size, random_state=0
    )
    share = np.mean(model.predict(tested.queries) == labels[tested.to_queries.argmin(axis=1)])
    expect(
        share >= LEAST_CLASSIFIER_AGREEMENT,
        f"the classifier agrees with exact 1-NN on only {share:.1%} of the queries",
    )
