"""`tune` with several settings: its choice, its guarantee, its latency and its line to paste."""

import itertools
import json
from types import MappingProxyType

import faiss
import numpy as np
import pytest
from click.testing import CliRunner

import graphprop as gp
from graphprop.adapter import Adapter, IdMap, Setting
from graphprop.cli import main
from graphprop.health import latency
from graphprop_backends import hnswlib_adapter
from graphprop_backends.hnswlib_adapter import HnswlibAdapter
from reference import distances, hnswlib_index, normal, row_recalls

POINTS, QUERIES, FRESH = normal(0, 2000, 16), normal(1, 1000, 16), normal(2, 500, 16)


def faiss_index(factory):
    return gp.build(POINTS, backend="faiss", factory=factory, n_jobs=1).source


def recall_of(found, queries=FRESH):
    return row_recalls(POINTS, found, 10, queries=queries).mean()


class Clock:
    """Stands in for real time, which searches advance by what they are meant to cost."""

    def __init__(self, drift=0.0):
        self.now, self.slowness, self.drift = 0.0, 1.0, drift

    def spend(self, seconds):
        self.slowness *= 1 + self.drift
        self.now += seconds * self.slowness


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(latency, "perf_counter", lambda: clock.now)
    return clock


def shortlisting(clock, costs):
    """Shortlists `ef` points by 12 or all of the coordinates, and ranks those by all."""

    def search(queries, k, ef=10, mode="rough"):
        clock.spend(costs[mode] * ef)
        width = {"rough": 12, "fine": 16}[mode]
        rows = np.argpartition(distances(queries[:, :width], POINTS[:, :width]), ef)[:, :ef]
        lengths = np.linalg.norm(POINTS[rows] - queries[:, None], axis=2)
        return np.take_along_axis(rows, np.argsort(lengths)[:, :k], 1)

    return search


@pytest.mark.parametrize(
    ("fine_cost", "expected"),
    [(5e-6, {"ef": 10, "mode": "fine"}), (4e-5, {"ef": 160, "mode": "rough"})],
)
def test_a_function_gets_the_fastest_combination_that_passes(clock, fine_cost, expected):
    costs, queries = {"rough": 1e-6, "fine": fine_cost}, QUERIES[:250]
    search, grid = shortlisting(clock, costs), {"ef": [10, 160, 320], "mode": ["rough", "fine"]}
    graph = gp.as_graph(search, POINTS, metric="euclidean")
    tuned = gp.tune(graph, target=0.9, grid=grid, queries=queries, rng=0)
    assert (tuned.settings, tuned.code, tuned.setting) == (expected, None, "ef")
    assert [tuple(one.settings.values()) for one in tuned.tried] == [
        *itertools.product(*grid.values())
    ]
    for one in tuned.tried:
        truth = recall_of(search(queries, 10, **one.settings), queries)
        assert (one.recall, one.passed) == (pytest.approx(truth), truth > 0.9)
        assert one.latency.p50 == pytest.approx(costs[one.settings["mode"]] * one.settings["ef"])
    assert [point.setting for point in tuned.curve] == grid["ef"]
    assert tuned.latency.p95 == pytest.approx(costs[expected["mode"]] * expected["ef"])
    assert str(tuned).startswith(f"Use ef={expected['ef']}, mode={expected['mode']}: recall@10 is")
    assert "Recall against latency" in tuned._repr_html_()


LINE = np.arange(8.0)[:, None]


def on_a_line(search, **options):
    """Tune a search for the nearest of a few points, which is the query rounded."""
    graph = gp.as_graph(search, LINE, metric="euclidean")
    queries = np.linspace(0.1, 6.9, 200)[:, None]
    return gp.tune(graph, 1, target=0.9, queries=queries, **options)


@pytest.mark.parametrize("drift", [0.003, -0.003])
@pytest.mark.parametrize("fastest", [0, 3, 7])
def test_a_machine_that_drifts_does_not_pick_the_winner(clock, drift, fastest):
    def search(queries, k, variant):
        clock.spend(1e-6 if variant == fastest else 1.5e-6)
        return queries.round().astype(int)

    clock.drift = drift  # over ten times as slow or as fast by the end
    assert on_a_line(search, grid={"variant": range(8)}, rng=0).settings == {"variant": fastest}


def test_equal_speeds_give_the_first_and_a_slow_search_is_timed_briefly(clock):
    noise = np.random.default_rng(0)

    def search(queries, k, mode):
        clock.spend(noise.uniform(0.98, 1.02))
        return queries.round().astype(int)

    tuned = on_a_line(search, grid={"mode": ["b", "a", True]}, rng=0)
    assert (tuned.settings, tuned.curve, tuned.latency.samples) == ({"mode": "b"}, (), 20)


class Lottery(Adapter):
    """At any settings, each query is answered rightly with a chance just under 0.9."""

    metric, tunable = "euclidean", MappingProxyType(dict.fromkeys("ab", Setting(1)))

    def __init__(self, source, metric):
        self.source, self.ids = source, IdMap(len(LINE))

    def search(self, queries, k, *, settings, allowed, n_threads):
        wrong = self.source.random(queries.shape) >= 0.899
        return (queries.round().astype(int) + 4 * wrong) % 8


@pytest.mark.parametrize("grid", [{"a": range(1, 9), "b": range(1, 7)}, None])
def test_the_confidence_holds_among_many_that_just_fall_short(grid, monkeypatch):
    monkeypatch.setattr(latency, "MOST_TURNS", 1)
    runs = [
        on_a_line(Lottery(np.random.default_rng(seed), None), grid=grid, confidence=0.6, rng=seed)
        for seed in range(25)
    ]
    assert np.mean([tuned.reached for tuned in runs]) <= 0.4
    assert all(1 - tuned.recall.confidence <= 2 * 0.4 / len(tuned.tried) + 1e-9 for tuned in runs)


@pytest.mark.parametrize(
    ("factory", "names"),
    [
        ("IVF16,PQ8x4fs,RFlat", ["nprobe", "k_factor"]),
        ("IVF48_HNSW4,Flat", ["nprobe", "quantizer_efSearch"]),
        ("IVF48(IVF4,Flat),Flat", ["nprobe", "quantizer_nprobe"]),
        ("PCAR16,HNSW8,RFlat", ["ef", "k_factor"]),
    ],
)
def test_faiss_settings_are_tuned_together_and_the_line_applies_them(factory, names):
    index = faiss_index(factory)
    before = faiss.serialize_index(index)
    tuned = gp.tune(gp.as_graph(index, POINTS), queries=QUERIES, rng=0, n_jobs=1)
    assert np.array_equal(before, faiss.serialize_index(index))
    assert list(tuned.settings) == names
    assert 0 < tuned.latency.p50 <= tuned.latency.p95
    assert recall_of(index.search(FRESH, 10)[1]) < 0.95
    exec(tuned.code, {"faiss": faiss, "index": index})
    assert gp.as_graph(index, POINTS).settings == pytest.approx(tuned.settings)
    assert 0.95 < recall_of(index.search(FRESH, 10)[1]) < 0.995
    assert recall_of(index.search(QUERIES, 10)[1], QUERIES) == pytest.approx(tuned.recall.value)
    for name in names:  # none of them is wasted
        if (halved := int(tuned.settings[name] / 2)) >= 1:
            view = gp.as_graph(index, POINTS, settings={name: halved})
            assert recall_of(view.search(FRESH, 10, 1)) < 0.975


@pytest.mark.parametrize(
    ("factory", "name", "value"),
    [("IVF8,Flat", "max_codes", 100), ("IVF4,PQ16np", "polysemous_ht", 30)],
)
def test_a_faiss_limit_is_offered_once_it_is_on(factory, name, value):
    index = faiss.index_factory(16, factory)
    if name == "polysemous_ht":
        index.pq.cp.niter = 2
    index.train(POINTS)
    index.add(POINTS)
    graph = gp.as_graph(index, POINTS)
    assert name not in graph.settings
    setattr(index, name, value)
    tuned = gp.tune(graph, target=0.8, queries=QUERIES[:300], rng=0, n_jobs=1)
    assert tuned.settings[name] > value == getattr(index, name)
    exec(tuned.code, {"index": index})
    assert recall_of(index.search(FRESH, 10)[1]) > 0.8


@pytest.mark.parametrize("backend", ["hnswlib", "usearch", "nmslib"])
def test_a_grid_of_beams_gives_the_lowest_that_passes(backend):
    graph = gp.build(POINTS, backend=backend, M=8, rng=0, n_jobs=1)
    tuned = gp.tune(graph, grid={"ef": np.array([200, 10, 100])}, queries=QUERIES, rng=0)
    assert tuned.settings == {"ef": 100}
    assert tuned == gp.tune(graph, grid={"ef": [200, 10, 100]}, queries=QUERIES, rng=0)
    assert all(one.latency.samples >= 20 for one in tuned.tried)
    exec(tuned.code, {"index": graph.source})
    applied = gp.as_graph(graph.source)
    found = applied.ids.of(applied.search(QUERIES, 10, 1))
    assert recall_of(found, QUERIES) == pytest.approx(tuned.recall.value)


def test_a_saved_hnswlib_index_is_timed_by_hnswlib_or_not_at_all(tmp_path, monkeypatch, clock):
    hnswlib_index(POINTS).save_index(str(path := tmp_path / "index.bin"))
    replay = HnswlibAdapter._search_in_place
    monkeypatch.setattr(
        HnswlibAdapter, "_search_in_place", lambda *given: clock.spend(1) or replay(*given)
    )
    timed = gp.tune(gp.as_graph(path, metric="euclidean"), queries=QUERIES, rng=0)
    assert clock.now > 0 == timed.latency.p95
    monkeypatch.setattr(hnswlib_adapter, "MOST_BYTES_TIMED", 1000)
    untimed = gp.tune(gp.as_graph(path, metric="euclidean"), queries=QUERIES, rng=0)
    assert (untimed, untimed.latency) == (timed, None)
    assert "takes" not in untimed._repr_html_()


TENANTS, QUERY_TENANTS = np.arange(len(POINTS)) % 5, np.arange(400) % 5


@pytest.mark.parametrize("as_function", [False, True])
def test_each_query_is_searched_judged_and_timed_in_its_partition(as_function):
    index, queries, asked = faiss_index("IVF32,Flat"), QUERIES[:400], set()

    def search(queries, k, partition, nprobe):
        asked.update((query.tobytes(), partition) for query in queries)
        selector = faiss.IDSelectorBatch(np.flatnonzero(partition == TENANTS))
        own = faiss.SearchParametersIVF(nprobe=nprobe, sel=selector)
        return index.search(queries, k, params=own)[1]

    source, grid = (search, {"nprobe": [8, 24, 32]}) if as_function else (index, None)
    graph = gp.as_graph(source, POINTS, metric="euclidean", partition=TENANTS)
    tuned = gp.tune(graph, grid=grid, queries=queries, groups=QUERY_TENANTS, rng=0, n_jobs=1)
    recalls = []
    for tenant in range(5):
        own = queries[tenant::5]
        found = search(own, 10, tenant, **tuned.settings)
        recalls.append(row_recalls(POINTS, found, 10, queries=own, live=tenant == TENANTS))
    assert 0.95 < tuned.recall.value == pytest.approx(np.mean(recalls))
    assert (len(asked), tuned.latency.samples >= 20) == (400, True)
    with pytest.raises(ValueError, match="pass those as `groups`"):
        gp.tune(graph, grid=grid, queries=queries)
    with pytest.raises(ValueError, match="only to tell in which partition"):
        gp.tune(index, queries=queries, groups=QUERY_TENANTS)


def test_stand_ins_cannot_judge_a_setting_that_their_replay_ignores():
    class WithMode(HnswlibAdapter):
        tunable = MappingProxyType({**HnswlibAdapter.tunable, "mode": Setting(choices=("a", "b"))})

    adapter = WithMode(hnswlib_index(POINTS), None)
    assert list(gp.tune(adapter, rng=0).tried[0].settings) == ["ef"]
    with pytest.raises(ValueError, match=r"needs `queries`.*what mode changes"):
        gp.tune(adapter, grid={"mode": ["a", "b"]})


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({}, "must map names"),
        ([10, 20], "must map names"),
        ({"ef": 10}, "one or more values of ef"),
        ({"ef": "10"}, "one or more values of ef"),
        ({"ef": []}, "one or more values of ef"),
        ({"ef": [10, 0]}, "ef must be"),
        ({"nprobe": [1]}, "no search setting 'nprobe'"),
        ({"ef": range(1, 10**9)}, "limit is 10,000"),
    ],
)
def test_a_bad_grid_is_named(grid, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gp.tune(hnswlib_index(POINTS[:50]), grid=grid)


def test_the_command_takes_a_grid(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    faiss.write_index(faiss_index("IVF16,PQ8x4fs,RFlat"), "index")
    np.save("q.npy", QUERIES)

    def run(options):
        return CliRunner().invoke(main, f"tune index --queries q.npy --seed 0 {options}".split())

    report = json.loads(run("--grid nprobe=1,16 --grid k_factor=1,20 --json").stdout)
    assert report["settings"] == {"nprobe": 16, "k_factor": 20}
    assert (len(report["tried"]), set(report["latency"])) == (4, {"p50", "p95", "samples"})
    text = run("--set nprobe=16 --grid k_factor=1,20").stdout
    assert text.startswith("Use k_factor=20: ")
    assert "\nTo apply it: index.k_factor = 20.0\n" in text
    short = run("--grid nprobe=1,2")
    assert (short.exit_code, "widen" in short.stdout) == (1, True)
    assert run("--grid nprobe=1,,2").exit_code == 2
