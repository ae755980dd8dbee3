import struct

import hnswlib
import numpy as np
import pytest

import graphprop as gp
from reference import hnswlib_index, normal, row_recalls, without_self

POINTS = normal(0, 1200, 16)
QUERIES = normal(1, 200, 16)
SPACES = {"l2": "euclidean", "cosine": "cosine", "ip": "inner_product"}


@pytest.fixture(params=["live", "file"])
def wrap(request, tmp_path):
    def wrapped(index, *args, **options):
        if request.param == "live":
            return gp.as_graph(index, *args, **options)
        index.save_index(str(tmp_path / "index.bin"))
        return gp.as_graph(tmp_path / "index.bin", *args, metric=SPACES[index.space], **options)

    return wrapped


def full_recall(graph, k=None):
    return gp.graph_recall(graph, k, samples=10**6).value


def test_deletions_and_arbitrary_labels(wrap):
    labels = np.random.default_rng(0).permutation(1200).astype(np.uint64) + np.uint64(2**64 - 1200)
    index, live = hnswlib_index(POINTS, ids=labels), np.arange(1200) % 3 > 0
    for label in labels[~live]:
        index.mark_deleted(label)
    row_of = np.vectorize(dict(zip(labels.tolist(), range(1200), strict=True)).get)
    found = without_self(row_of(index.knn_query(POINTS, 11)[0].astype(object)), 10)
    truth = row_recalls(POINTS, found, 10, live=live)[live].mean()
    for graph in (wrap(index), wrap(index, POINTS[live], ids=labels[live])):
        result = gp.graph_recall(graph, samples=10**6)
        assert (result.samples, result.value) == (800, pytest.approx(truth))
        assert {result.worst[0].id, *result.worst[0].missing} <= set(labels[live].tolist())
    with pytest.raises(ValueError, match="has no row"):
        wrap(index, POINTS)


def test_row_i_of_points_belongs_to_id_i(wrap):
    order = np.random.default_rng(0).permutation(1200)
    index = hnswlib_index(POINTS[order], ids=order)
    assert full_recall(wrap(index, POINTS)) == full_recall(wrap(index))


def test_a_label_left_in_two_slots_counts_once(wrap):
    index = hnswlib_index(POINTS, allow_replace_deleted=True)
    index.mark_deleted(900)
    index.add_items(POINTS[:1] + 50, [5], replace_deleted=True)
    assert len(wrap(index)) == 1199


def test_rows_that_hnswlib_refuses_count_as_short(wrap):
    points = np.repeat(POINTS[:10], 60, axis=0)
    index = hnswlib_index(points)
    with pytest.raises(RuntimeError):
        index.knn_query(points, 590)
    found = wrap(index).search(points[:3], 590, 1)
    for query, row in zip(points, found, strict=False):
        count = int((row >= 0).sum())
        assert set(row[:count]) == set(index.knn_query(query, count)[0][0])
        with pytest.raises(RuntimeError):
            index.knn_query(query, count + 1)
    assert 0 < gp.graph_recall(wrap(index), 589, samples=20, rng=0).value < 1


def test_a_filter_restricts_search_and_truth(wrap):
    index, live = hnswlib_index(POINTS), np.arange(1200) % 5 == 0
    found = index.knn_query(QUERIES, 10, 1, lambda label: live[label])[0]
    result = gp.query_recall(wrap(index, allowed=np.flatnonzero(live)), queries=QUERIES)
    truth = row_recalls(POINTS, found, 10, queries=QUERIES, live=live)
    assert result.value == pytest.approx(truth.mean())


def test_build_repeats_on_one_thread():
    first, second = (gp.build(POINTS, metric="cosine", M=4, ef=20, rng=1, n_jobs=1) for _ in "ab")
    assert (first.source.M, first.source.space, first.settings) == (4, "cosine", {"ef": 20})
    assert gp.graph_recall(first, rng=0) == gp.graph_recall(second, rng=0)
    with pytest.raises(TypeError, match="unknown option 'm'"):
        gp.build(POINTS, m=4)
    with pytest.raises(ValueError, match="NaN"):
        gp.build(POINTS * np.nan)


def test_bad_use(wrap):
    index = hnswlib_index(POINTS)
    with pytest.raises(ValueError, match="3 columns"):
        gp.query_recall(wrap(index), queries=QUERIES[:, :3])
    with pytest.raises(ValueError, match="3 columns"):
        wrap(index, POINTS[:, :3])
    with pytest.raises(ValueError, match="largest valid k is 1199"):
        gp.check_knn(wrap(index), 1200)
    with pytest.raises(ValueError, match="ef must be"):
        wrap(index, settings={"ef": 0})
    empty = hnswlib.Index("l2", 3)
    with pytest.raises(ValueError, match="empty"):
        gp.as_graph(empty)
    empty.init_index(5)
    with pytest.raises(ValueError, match="empty"):
        wrap(empty)


@pytest.fixture
def saved(tmp_path):
    hnswlib_index(POINTS[:150, :3], M=3).save_index(str(tmp_path / "small.bin"))
    return tmp_path / "small.bin"


def test_a_file_must_be_told_its_metric(saved):
    with pytest.raises(ValueError, match="records no metric"):
        gp.as_graph(saved)
    with pytest.raises(ValueError, match="not a cosine index"):
        gp.as_graph(saved, metric="cosine")
    assert gp.as_graph(str(saved), metric="euclidean").settings == {"ef": 10}


def test_every_truncation_and_extension_is_refused(saved):
    whole = saved.read_bytes()
    for data in [*(whole[:cut] for cut in range(0, len(whole), 4)), whole[:-1], whole + bytes(4)]:
        saved.write_bytes(data)
        with pytest.raises(ValueError, match=r"truncated|empty"):
            gp.as_graph(saved, metric="euclidean")


def test_a_link_out_of_range_is_refused(saved):
    data = bytearray(saved.read_bytes())
    struct.pack_into("<I", data, 100, 150)
    saved.write_bytes(data)
    with pytest.raises(ValueError, match="link is out of range"):
        gp.as_graph(saved, metric="euclidean")


def test_random_corruption_never_crashes(saved):
    whole, rng, refused = saved.read_bytes(), np.random.default_rng(0), 0
    for trial in range(1000):
        data = np.frombuffer(whole, np.uint8).copy()
        places = [trial % 96] if trial < 400 else rng.integers(96, len(data), 2)
        data[places] = rng.choice([0, 1, 2, 16, 100, 128, 255])
        path = saved.with_name(f"{trial}.bin")
        path.write_bytes(data)
        try:
            assert 0 <= full_recall(gp.as_graph(path, metric="euclidean"), 3) <= 1
        except gp.InputError:
            refused += 1
    assert 200 < refused < 1000


def test_a_file_with_chromas_block_of_lengths_is_sound(tmp_path):
    points = normal(0, 300, 8)
    hnswlib_index(points).save_index(str(tmp_path / "plain"))
    data, end = (tmp_path / "plain").read_bytes(), 96
    end += 300 * int.from_bytes(data[24:32], "little")
    lengths = np.linalg.norm(points, axis=1).astype("<f4").tobytes()
    (tmp_path / "chroma").write_bytes(data[:end] + lengths + data[end:])
    plain, chroma = (gp.as_graph(tmp_path / one, metric="euclidean") for one in ("plain", "chroma"))
    assert gp.graph_recall(chroma, rng=0) == gp.graph_recall(plain, rng=0)
    with pytest.raises(gp.InputError, match="saved by chroma-hnswlib"):
        gp.repair(chroma, rng=0)


@pytest.mark.parametrize("spread", [1, 1e-2, 3e-3, 1e-3, 1e-4])
@pytest.mark.parametrize(("space", "metric"), [("cosine", "cosine"), ("ip", "inner_product")])
def test_a_file_loses_to_rounding_what_the_library_does(space, metric, spread, tmp_path):
    points, queries = (1 + spread * normal(seed, n, 8) for seed, n in [(0, 1000), (1, 300)])
    points *= 1e-3 if space == "ip" else 1
    index = hnswlib_index(points, space)
    index.save_index(str(tmp_path / "index"))
    index.set_ef(50)
    truth = row_recalls(points, index.knn_query(queries, 10)[0], 10, metric, queries).mean()
    graphs = (gp.as_graph(one, points, metric=metric) for one in (index, tmp_path / "index"))
    live, saved = (
        gp.query_recall(one.with_settings(ef=50), queries=queries, samples=300) for one in graphs
    )
    assert saved.value == pytest.approx(live.value, abs=0.003)
    assert saved.value >= truth - 0.003
