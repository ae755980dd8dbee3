"""Checks of the sources that an adapter makes."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from .. import graph as graphs
from .._utils.validation import is_sparse
from ..errors import InputError
from ..graph import Graph
from .tested import (
    AdapterUnderTest,
    K,
    NotOffered,
    agreement,
    applies_if,
    at_most_effort,
    expect,
    split,
)


def build(tested: AdapterUnderTest) -> None:
    """With its default options, it builds a good graph whose id i is row i."""
    adapter, points = tested.adapter, tested.points.copy()
    applies_if(adapter.defines("build"))
    try:
        graph = graphs.build(points, backend=type(adapter), metric=tested.metric, rng=0, n_jobs=1)
    except InputError as error:
        if "metric" in str(error):  # it may read more metrics than it builds
            raise NotOffered from None
        raise
    expect(np.array_equal(points, tested.points), "building changed the points")
    numbers = graph.ids.of(slice(None))
    expect(
        np.array_equal(np.sort(numbers), np.arange(tested.size)),
        "the ids of a new graph must be the rows' numbers",
    )
    built = replace(tested, source=graph.source, given_ids=None, backend=type(adapter), options={})
    if graph.is_index:
        rows = built.searched(at_most_effort(graph), tested.queries)
        built.expect_recall(rows, tested.to_queries, K, "a new index at its highest settings")
    else:
        k = min(graph.resolve_k(None), K)
        built.expect_recall(built.stored_rows(graph), tested.between_points, k, "a new graph")


def rewrite(tested: AdapterUnderTest) -> None:
    """A copy with new neighbours or links holds them, also once it is saved."""
    graph = tested.graph
    if graph.is_index:
        applies_if(graph.rewriter.can_relink and graph.layers and graph.layers.beam_setting)
        _relink(tested, graph)
    else:
        _replace_rows(tested, graph)


def _replace_rows(tested: AdapterUnderTest, graph: Graph) -> None:
    # A ring is new to any graph, and an undirected one can hold it too.
    size = graph.ids.size
    ring = (np.arange(size)[:, None] + np.array([-1, 1], np.int64)) % size
    copy = graph.rewriter.with_rows(ring, np.ones(ring.shape))
    expect(copy is not graph.source, "`with_rows` must return a copy")
    if isinstance(copy, np.ndarray):
        rows = [graph.ids.find(row) for row in copy]
    elif is_sparse(copy):
        rows = split(copy.tocsr().indptr, copy.tocsr().indices)
    else:
        layers = tested.wrap(copy).layers
        assert layers is not None
        rows = split(*layers.layers[0].to_csr())
    others = [[one for one in row.tolist() if one != me] for me, row in enumerate(rows)]
    expect(agreement(others, ring.tolist()) == 1, "the copy has other rows than it was given")


def _relink(tested: AdapterUnderTest, graph: Graph) -> None:
    assert graph.layers is not None
    bottom = graph.layers.layers[0]
    wanted = [row[:0:-1] for row in split(*bottom.to_csr())]  # reversed, less the first
    table = np.full((bottom.size, bottom.width), -1, np.int32)
    for line, row in zip(table, wanted, strict=True):
        line[: len(row)] = row
    copies = {"the copy": graph.rewriter.with_links(table)}
    expect(copies["the copy"] is not graph.source, "`with_links` must return a copy")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        if tested.adapter.defines("save") and tested.adapter.defines("accepts_file"):
            graph.rewriter.save(copies["the copy"], path := Path(folder, "saved"))
            copies["the saved copy"] = path
        for what, copy in copies.items():
            layers = tested.wrap(copy).layers
            assert layers is not None
            expect(
                all(map(np.array_equal, split(*layers.layers[0].to_csr()), wanted)),
                f"{what} has other links than it was given",
            )
