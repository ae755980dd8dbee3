"""Points that stay on disk give the answers of points in memory."""

import tracemalloc
from dataclasses import replace

import h5py
import numpy as np
import pytest
import writers
from hypothesis import given
from hypothesis import strategies as st

import graphprop as gp
from graphprop._core.scan.ranking import nearest_candidates
from graphprop.adapter import Oracle
from graphprop.audit.interval import StoppingRule
from graphprop.exact import Scanner
from graphprop.graph import points, stores
from graphprop.graph.chunked_space import ChunkedSpace
from graphprop.graph.spaces import MappedSpace, make_space
from reference import METRICS, damaged, distances, hnswlib_index, normal, row_recalls

POINTS = normal(0, 2500, 8)
ROWS = damaged(POINTS, 5, 0.02)


@pytest.fixture
def everything_is_large(monkeypatch):
    monkeypatch.setattr(points, "LARGE_BYTES", 0)
    monkeypatch.setattr(stores, "CHUNK_BYTES", 2**15)


def audit(graph):
    return gp.graph_recall(graph, samples=100, rng=0), gp.check_knn(graph, rng=0)


@pytest.mark.usefixtures("everything_is_large")
@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("a.npy", MappedSpace),
        ("a.fvecs", MappedSpace),
        ("fortran.npy", ChunkedSpace),
        ("swapped.npy", ChunkedSpace),
        ("packed.h5", ChunkedSpace),
        ("old.zarr", ChunkedSpace),
    ],
)
def test_a_large_file_gives_the_same_results(name, kind, tmp_path):
    writers.FLOATS[name](tmp_path / name, POINTS)
    graph = gp.as_graph(ROWS, tmp_path / name)
    assert type(graph.space) is kind
    assert audit(graph) == audit(gp.as_graph(ROWS, POINTS))
    truth = row_recalls(POINTS, ROWS, 5).mean()
    assert gp.graph_recall(graph, samples=2500).value == pytest.approx(truth)


@pytest.mark.usefixtures("everything_is_large")
def test_an_index_with_shuffled_and_deleted_ids(tmp_path):
    order = np.random.default_rng(0).permutation(2500)
    index = hnswlib_index(POINTS[order], ids=order, M=3)
    for deleted in range(0, 2500, 7):
        index.mark_deleted(deleted)
    np.save(tmp_path / "x.npy", POINTS)
    assert audit(gp.as_graph(index, tmp_path / "x.npy")) == audit(gp.as_graph(index, POINTS))


@given(
    st.integers(0, 1000),
    st.lists(st.integers(0, 60), max_size=6),
    st.sampled_from(METRICS),
    st.booleans(),
    st.booleans(),
)
def test_any_chunking_gives_the_nearest_with_ties_by_slot(seed, cuts, metric, shuffle, subset):
    rng = np.random.default_rng(seed)
    grid = rng.integers(-2, 3, (60, 3)).astype(np.float32)
    rows = rng.integers(60, size=50) if shuffle else None
    whole = make_space(grid, metric, rows)
    split = make_space(stores.Store(grid, np.sort([0, *cuts, 60])), metric, rows)
    targets = np.flatnonzero(rng.random(whole.size) < 0.5) if subset else None
    slots, candidates = rng.integers(whole.size, size=9), rng.integers(whole.size, size=40)
    offsets = np.sort([0, *rng.integers(41, size=8), 40])
    for search in (
        lambda space: Scanner(space, targets, 1).nearest(space.as_queries(slots), 4),
        lambda space: nearest_candidates(space, space.as_queries(slots), offsets, candidates, 4, 1),
    ):
        np.testing.assert_array_equal(search(split), search(whole))
    stored = grid if rows is None else grid[rows]
    np.testing.assert_array_equal(split.walkable().points, stored)
    np.testing.assert_allclose(
        split.measure(split.as_queries(slots), 2, candidates),
        distances(stored[slots], stored[candidates], metric)[2],
        atol=1e-12,
    )


class CountedStore(stores.Store):
    """Counts the rows that are asked of the array itself."""

    def __init__(self, vectors, rows_a_chunk=5000):
        self.vectors, self.shape, self.dtype, self.rows_read = vectors, vectors.shape, "f4", 0
        super().__init__(self, np.arange(0, len(vectors) + 1, rows_a_chunk))

    def __getitem__(self, rows):
        self.rows_read += len(block := self.vectors[rows])
        return block


@pytest.fixture(scope="module")
def many():
    """Points, queries, an index that needs several rounds, and its graph."""
    vectors = normal(0, 40_000, 6)
    index = hnswlib_index(vectors, M=4)
    return vectors, normal(1, 2500, 6), index, index.knn_query(vectors, 11)[0].astype(np.int32)


def same_but_for_cost(one, other):
    return (
        replace(one, cost=other.cost) == other
        and one.scores.ids.tolist() == other.scores.ids.tolist()
    )


def test_ground_truth_for_queries_takes_one_pass(many):
    vectors, queries, index, _ = many
    store, in_memory = CountedStore(vectors), gp.as_graph(index, vectors)
    result = gp.query_recall(gp.as_graph(index, store), queries=queries, rng=0)
    assert result.samples > 600  # more than the first round
    assert same_but_for_cost(result, gp.query_recall(in_memory, queries=queries, rng=0))
    assert len(vectors) <= store.rows_read < 1.05 * len(vectors)

    store = CountedStore(vectors)
    tuned, expected = (
        gp.tune(graph, queries=queries, rng=0) for graph in (gp.as_graph(index, store), in_memory)
    )
    assert (tuned.settings, tuned.curve) == (expected.settings, expected.curve)
    assert len(tuned.curve) > 2
    assert len(vectors) <= store.rows_read < 1.05 * len(vectors)


def test_exact_neighbors_of_more_queries_than_a_batch_take_one_pass(many):
    store, queries = CountedStore(many[0]), normal(2, 20_000, 6)
    found = gp.exact_neighbors(store, queries, 3)
    np.testing.assert_array_equal(found, gp.exact_neighbors(many[0], queries, 3))
    assert store.rows_read == len(many[0])


@pytest.mark.parametrize(("margin", "passes"), [(0.03, 1.1), (0.01, 2.05)])
@pytest.mark.parametrize("stored", [True, False])
def test_graph_recall_reads_its_sample_once_and_scans_once(many, stored, margin, passes):
    """A sample of over a sixteenth of the points is read in spans, which makes a second pass."""
    vectors, source, store = many[0], many[3 if stored else 2], CountedStore(many[0])
    result, expected = (
        gp.graph_recall(gp.as_graph(source, x), margin=margin, rng=0) for x in (store, vectors)
    )
    assert result.samples > 6 / margin
    assert same_but_for_cost(result, expected)
    assert len(vectors) < store.rows_read < passes * len(vectors)


def test_estimates_diagnoses_and_repairs_agree_with_points_in_memory():
    index = hnswlib_index(POINTS, M=3)
    slow, fast = (gp.as_graph(index, x) for x in (CountedStore(POINTS, 500), POINTS))
    assert same_but_for_cost(*(gp.query_recall(one, margin=0.02, rng=0) for one in (slow, fast)))
    assert gp.diagnose(slow, rng=0).findings == gp.diagnose(fast, rng=0).findings
    mended = gp.repair(gp.as_graph(damaged(POINTS, 5, 0.3), CountedStore(POINTS, 500)), rng=0)
    assert mended.before.value < 0.8
    assert row_recalls(POINTS, mended.repaired, 5).mean() >= 0.99


@pytest.mark.usefixtures("everything_is_large")
def test_a_large_stream_stays_on_disk():
    graph = gp.as_graph(
        ROWS, ((range(at, at + 500), POINTS[at : at + 500]) for at in range(0, 2500, 500))
    )
    assert type(graph.space) is MappedSpace
    assert audit(graph) == audit(gp.as_graph(ROWS, POINTS))


def test_a_clear_verdict_does_not_pay_for_rounds_that_it_never_takes(many):
    result = gp.graph_recall(gp.as_graph(many[3], CountedStore(many[0])), threshold=0.3, rng=0)
    assert (result.passed, result.samples) == (True, 64)
    assert result.cost.distances < 65 * len(many[0])


@pytest.mark.usefixtures("everything_is_large")
@pytest.mark.parametrize("compression", [None, "gzip"])
def test_only_a_compressed_file_is_scanned_ahead(compression, tmp_path):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        stored = file.create_dataset("x", data=POINTS, chunks=(500, 8), compression=compression)
        result = gp.graph_recall(gp.as_graph(ROWS, stored), rng=0)
    expected = gp.graph_recall(gp.as_graph(ROWS, POINTS), rng=0)
    assert same_but_for_cost(result, expected)
    assert (result.cost == expected.cost) == (compression is None)


@pytest.mark.parametrize("metric", METRICS)
def test_a_sample_that_outgrows_the_first_scan_is_the_one_drawn_in_memory(metric):
    grid = np.random.default_rng(0).integers(-3, 4, (2500, 5)).astype(np.float32)
    rows = gp.exact_neighbors(grid, None, 3, metric=metric)[0]
    rows[::2] = np.random.default_rng(1).integers(-1, 2500, (1250, 3))
    result, expected = (
        gp.graph_recall(gp.as_graph(rows, x, metric=metric), 3, margin=0.05, rng=0)
        for x in (CountedStore(grid, 500), grid)
    )
    assert result.samples > StoppingRule(None, 0.05, None, 0.95).usually_enough()
    assert same_but_for_cost(result, expected)


def test_a_bad_point_in_a_chunk_is_named_by_its_id():
    broken = POINTS.copy()
    broken[1717, 0] = np.inf
    with pytest.raises(ValueError, match="point 1717 holds NaN"):
        audit(gp.as_graph(ROWS, stores.Store(broken, np.array([0, 1000, 2500]))))


@pytest.mark.usefixtures("everything_is_large")
def test_memory_does_not_grow_with_the_points(tmp_path):
    def peak(n):
        np.save(tmp_path / f"x{n}.npy", normal(0, n, 4))
        np.save(tmp_path / f"g{n}.npy", (np.arange(n)[:, None] + [1, 2]) % n)
        tracemalloc.start()
        graph = gp.as_graph(tmp_path / f"g{n}.npy", tmp_path / f"x{n}.npy")
        gp.graph_recall(graph, samples=20, rng=0)
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    assert peak(1_500_000) < 1.1 * peak(150_000)


def test_slots_and_files_beyond_2_to_the_32(tmp_path):
    n = 2**32 + 100
    line = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.uint8, (n, 1))  # a hole
    line[-4:, 0] = [10, 11, 50, 100]

    class Wrong(Oracle):
        def neighbors(self, vertices):
            return np.full((len(vertices), 1), n - 1)

    graph = gp.as_graph(Wrong(n), tmp_path / "x.npy")
    last = np.arange(n - 4, n)
    found = Scanner(graph.space, last, 1).nearest(graph.space.as_queries(last), 1)
    assert (n - found[0].ravel()).tolist() == [3, 4, 3, 2]
    witness = gp.check_knn(graph, 1, rng=0).witness
    assert (witness.neighbor, witness.neighbor_distance, witness.closer_distance) == (n - 1, 100, 0)


def test_a_raw_file_beyond_4_gb(tmp_path):
    n, dim = 2**23 + 5, 128
    with (tmp_path / "x.fbin").open("wb") as file:
        file.write(np.array([n, dim], "<u4").tobytes())
        file.seek(8 + (n - 1) * dim * 4)
        file.write(np.arange(dim, dtype="<f4").tobytes())
    assert gp.formats.read_vectors(tmp_path / "x.fbin")[-1].tolist() == list(range(dim))


def test_ids_beyond_2_to_the_32(tmp_path):
    ids = 2**53 + 3 * np.arange(2500)
    np.savetxt(tmp_path / "g.csv", ids[ROWS], "%d", ",")
    plain = audit(gp.as_graph(ROWS, POINTS))
    named = audit(gp.as_graph(tmp_path / "g.csv", POINTS, ids=ids, key=":"))
    assert named[0].value == plain[0].value
    assert named[1].witness.closer == ids[plain[1].witness.closer]


@pytest.mark.usefixtures("everything_is_large")
@pytest.mark.parametrize("kind", ["hdf5", "map"])
def test_a_plain_file_is_slow_to_read_once_it_outgrows_the_cache(kind, tmp_path, monkeypatch):
    expected = gp.graph_recall(gp.as_graph(ROWS, POINTS), samples=100, rng=0)
    np.save(tmp_path / "points.npy", np.asfortranarray(POINTS))
    with h5py.File(tmp_path / "points.h5", "w") as file:
        dataset = file.create_dataset("points", data=POINTS)
        array = dataset if kind == "hdf5" else np.load(tmp_path / "points.npy", mmap_mode="r")
        for room, is_slow in ((POINTS.nbytes, False), (POINTS.nbytes - 1, True)):
            monkeypatch.setattr(stores, "MOST_CACHED_BYTES", room)
            graph = gp.as_graph(ROWS, array)
            assert graph.space.slow_to_read == is_slow
            result = gp.graph_recall(graph, samples=100, rng=0)
            assert replace(result, cost=expected.cost) == expected
