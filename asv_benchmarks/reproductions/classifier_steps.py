"""The measurements of the cut classifier paper's section 5."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import product
from pathlib import Path
from typing import Any

import hnswlib
import numpy as np
from benchmarks.classify import latencies
from benchmarks.data import Array, Split, build_hnswlib
from benchmarks.timing import best_seconds
from scipy.spatial.distance import pdist, squareform

import graphprop as gp
from graphprop import instances
from graphprop._utils.files import atomic_path
from graphprop.classify.hvdm import Hvdm
from graphprop.exact import Scanner
from graphprop.exact.neighbors import search_all

from .study import Record, Steps, pooled, split

PROXIMITY_GRAPHS = {
    "RNG": instances.relative_neighborhood_graph,
    "Gabriel": instances.gabriel_graph,
    "MST": instances.minimum_spanning_tree,
}
WIDE_BEAM = 32
BASELINE = "hnswlib 1-NN"
#: Of single calls. The fastest shows what a call from Python costs, however short the walk.
QUANTILES = {"fastest": 0, "p95": 0.95, "p99": 0.99}
#: Each classifier's strategy and stopping layer.
CLASSIFIERS = {
    "nsw": ("nsw", 0),
    "hnsw": ("hnsw", 0),
    "hnsw, stop_layer=1": ("hnsw", 1),
    "adaptive": ("adaptive", 0),
}
STRATEGIES = tuple(dict.fromkeys(strategy for strategy, _ in CLASSIFIERS.values()))


@dataclass(frozen=True)
class Trial:
    """A small set, and how its NSW graph is built and walked."""

    name: str
    links: int
    walks: int
    repeats: int
    #: For a set under HVDM: its categorical columns, and the test rows of each random split.
    categorical: tuple[int, ...] = ()
    test_rows: int = 46


@dataclass(frozen=True)
class Scale:
    trials: tuple[Trial, ...]
    speed_sets: tuple[str, ...]
    rows: int
    links: tuple[int, ...]
    single_queries: int


FULL = Scale(
    trials=(
        Trial("isolet", links=128, walks=7, repeats=5),
        Trial("dermatology", links=128, walks=7, repeats=50, categorical=tuple(range(33))),
        Trial("segmentation", links=50, walks=1, repeats=20),
    ),
    speed_sets=("covtype", "gtsrb256"),
    rows=100_000,
    links=(8, 16, 32, 64, 128),
    single_queries=5000,
)
QUICK = Scale(
    trials=(Trial("digits", 32, 3, 1), Trial("wine", 32, 3, 2, categorical=(4,))),
    speed_sets=("digits",),
    rows=1000,
    links=(8, 32),
    single_queries=100,
)


def plan(quick: bool, folder: Path) -> Steps:
    scale, steps = QUICK if quick else FULL, {}
    for trial in scale.trials:
        steps[f"graphs.{trial.name}"] = partial(graph_accuracies, trial)
    for name, M in product(scale.speed_sets, scale.links):
        stem = folder / f"{name}-{M}"
        steps[f"build.{name}.{M}"] = partial(build_classifiers, name, M, scale, stem)
        steps[f"speed.{name}.{M}"] = partial(speeds, name, M, scale, stem)
    return steps


@dataclass(frozen=True)
class Problem:
    """One split, with its rows also in a form that `as_graph` can measure."""

    data: Split
    points: Array
    queries: Array
    metric: Any
    #: The distances among the training rows.
    table: Array


def _problems(trial: Trial) -> Iterator[tuple[Problem, range]]:
    """Yield each split, and the seeds to run on it."""
    data = split(trial.name)
    if not trial.categorical:
        table = squareform(pdist(data.X))
        yield Problem(data, data.X, data.X_test, "euclidean", table), range(trial.repeats)
        return
    X, y = pooled(data)
    for seed in range(trial.repeats):
        order = np.random.default_rng(seed).permutation(len(y))
        problem = _hvdm_problem(X[order], y[order], len(y) - trial.test_rows, trial.categorical)
        yield problem, range(seed, seed + 1)


def _hvdm_problem(X: Array, y: Array, n: int, categorical: tuple[int, ...]) -> Problem:
    """Only the classifier knows HVDM, so other graphs get row numbers and look distances up."""
    labels = np.unique(y[:n], return_inverse=True)[1]
    hvdm = Hvdm.fit(X[:n], np.isin(np.arange(X.shape[1]), categorical), labels)
    encoded = hvdm.encode(X)
    ids, distances = search_all(Scanner(hvdm.space(encoded[:n]), None, 1), encoded, n)
    table = np.take_along_axis(distances, ids.argsort(), axis=1)
    numbers = np.arange(len(X), dtype=np.float64)[:, None]

    def look_up(query: Array, point: Array) -> float:
        return float(table[int(query[0]), int(point[0])])

    return Problem(Split(X[:n], y[:n], X[n:], y[n:]), numbers[:n], numbers[n:], look_up, table[:n])


def graph_accuracies(trial: Trial) -> list[Record]:
    return [
        {"data": trial.name, "graph": graph, **figures}
        for problem, seeds in _problems(trial)
        for graph, figures in _accuracies(trial, problem, seeds)
    ]


def _accuracies(trial: Trial, problem: Problem, seeds: range) -> Iterator[tuple[str, Record]]:
    X, y, X_test, y_test = problem.data
    walk = {"strategy": "nsw", "n_walks": trial.walks, "n_jobs": 1}

    def scores(model: gp.CutClassifier, queries: Array, edges: int) -> Record:
        greedy = model.score(queries, y_test)
        wide = model.set_params(effort=WIDE_BEAM, n_walks=1).score(queries, y_test)
        return {"accuracy": greedy, "wide": wide, "degree": edges / len(y)}

    ids, _ = gp.exact_neighbors(problem.points, problem.queries, 1, metric=problem.metric, n_jobs=1)
    yield "1-NN", {"accuracy": float(np.mean(y[ids[:, 0]] == y_test))}

    nsw: dict[str, Any] = {"backend": "nsw", "build_options": {"M": trial.links}, **walk}
    if trial.categorical:
        nsw |= {"metric": "hvdm", "categorical_features": trial.categorical}
    for seed in seeds:
        model = gp.CutClassifier(random_state=seed, **nsw).fit(X, y)
        yield "NSW", scores(model, X_test, len(model._fitted.model.links().entries))

    for name, connect in PROXIMITY_GRAPHS.items():
        edges = connect(problem.table, metric="precomputed").to_scipy()
        graph = gp.as_graph(edges, problem.points, metric=problem.metric)
        for seed in seeds:
            model = gp.CutClassifier.from_graph(graph, y, random_state=seed, **walk)
            yield name, scores(model, problem.queries, edges.nnz)


_speed_split = lru_cache(maxsize=1)(split)


def build_classifiers(name: str, M: int, scale: Scale, stem: Path) -> list[Record]:
    """Build one hnswlib index and a classifier of each strategy on it, to be timed later."""
    X, y, *_ = _speed_split(name, scale.rows)
    index = build_hnswlib(X, M)
    with atomic_path(f"{stem}.hnswlib") as draft:
        index.save_index(str(draft))
    graph = gp.as_graph(index)
    for strategy in STRATEGIES:
        model = gp.CutClassifier.from_graph(graph, y, strategy=strategy, random_state=0, n_jobs=1)
        model.save(f"{stem}.{strategy}")
    return [{"data": name, "M": M, "rows": len(y)}]


def speeds(name: str, M: int, scale: Scale, stem: Path) -> list[Record]:
    _, y, queries, truth = _speed_split(name, scale.rows)
    Path(f"{stem}.hnswlib").stat()  # hnswlib would report a missing file less clearly
    index = hnswlib.Index("l2", queries.shape[1])
    index.load_index(f"{stem}.hnswlib")
    index.set_num_threads(1)
    rivals: dict[str, Callable[[Array], Array]] = {
        BASELINE: lambda rows: y[index.knn_query(rows)[0][:, 0]]
    }
    for label, (strategy, layer) in CLASSIFIERS.items():
        model = gp.CutClassifier.load(f"{stem}.{strategy}")
        rivals[label] = model.set_params(stop_layer=layer, n_jobs=1).predict

    batches = best_seconds(*(partial(predict, queries) for predict in rivals.values()), rounds=3)
    records = []
    for (label, predict), batch in zip(rivals.items(), batches, strict=True):
        accuracy = float(np.mean(predict(queries) == truth))
        singly = latencies(predict, queries[: scale.single_queries])
        figures = {name: np.quantile(singly, share) for name, share in QUANTILES.items()}
        figures |= {"accuracy": accuracy, "mean": batch / len(queries)}
        records.append({"data": name, "M": M, "classifier": label, **figures})
    return records
