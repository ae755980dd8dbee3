"""The classifier beside its peers. Each set is measured once, in one process, then tracked."""

import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import graphprop as gp

from .best_settings import scikit_learn_classifiers
from .curves import OURS, Contest, Curve, at_agreement
from .data import CACHE, Array, build_hnswlib, load, loaded_hnswlib, saved_hnswlib
from .timing import relative_time, seconds

SPEED_SETS = ("fashion", "mnist", "synopses", "covtype")


def latencies(answer: Any, queries: Array) -> Array:
    return np.array([seconds(lambda q=query: answer(q)) for query in queries[:, None]])


def measure(name: str) -> dict[str, Any]:
    contest = Contest(name)
    curves, model, queries = contest.curves(), contest.model, contest.queries
    agreement = contest.agreement(model.predict(queries))

    index = loaded_hnswlib(name, queries.shape[1])
    index.set_ef(int(at_agreement(curves["hnswlib"], agreement, column=0)))
    ours, theirs = (
        np.quantile(latencies(answer, queries[:3000]), [0.5, 0.99])
        for answer in (model.predict, lambda query: contest.y[index.knn_query(query)[0][0]])
    )
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder, "model"))
        size = Path(folder, "model").stat().st_size / saved_hnswlib(name).stat().st_size
    threads = relative_time(
        lambda: model.set_params(n_jobs=2).predict(queries),
        lambda: model.set_params(n_jobs=1).predict(queries),
        rounds=9,
    )
    figures = {"curves": curves, "agreement": agreement, "size": size, "threads": threads}
    figures["latency"] = {"median": ours[0] / theirs[0], "p99": ours[1] / theirs[1]}
    figures["latency_us"] = {OURS: list(ours * 1e6), "hnswlib": list(theirs * 1e6)}
    (CACHE / f"{name}.curves.json").write_text(json.dumps(figures))  # for plot_classifier.py
    return figures


def over_fastest(curves: dict[str, Curve], agreement: float, *peers: str) -> float:
    rivals = peers or curves.keys() - {OURS}
    fastest = min(at_agreement(curves[peer], agreement) for peer in rivals)
    return at_agreement(curves[OURS], agreement) / fastest


class Predict:
    """Ratios of time at equal agreement: that of the default settings, unless one is named."""

    params = (SPEED_SETS,)
    param_names = ("data",)
    unit = "ratio"
    timeout = 3600

    def setup_cache(self) -> dict[str, Any]:
        figures = {}
        for name in SPEED_SETS:
            try:
                figures[name] = measure(name)
            except NotImplementedError:
                continue
        return figures

    def setup(self, figures: dict[str, Any], name: str) -> None:
        if name not in figures:
            raise NotImplementedError
        self.figures = figures[name]

    def track_disagreement(self, *_: Any) -> float:
        return 1 - self.figures["agreement"]

    def track_over_fastest_peer(self, *_: Any) -> float:
        return over_fastest(self.figures["curves"], self.figures["agreement"])

    def track_over_fastest_peer_at_modest_agreement(self, _: Any, name: str) -> float:
        return over_fastest(self.figures["curves"], 0.92 if name == "synopses" else 0.99)

    def track_over_hnswlib(self, *_: Any) -> float:
        return over_fastest(self.figures["curves"], self.figures["agreement"], "hnswlib")

    def track_median_latency_over_hnswlib(self, *_: Any) -> float:
        return self.figures["latency"]["median"]

    def track_p99_latency_over_hnswlib(self, *_: Any) -> float:
        return self.figures["latency"]["p99"]

    def track_size_over_hnswlib(self, *_: Any) -> float:
        return self.figures["size"]

    def track_two_threads_over_one(self, *_: Any) -> float:
        return self.figures["threads"]


class Fit:
    params = ("fashion", "synopses", "covtype")
    param_names = ("data",)
    unit = "ratio"

    def setup(self, name: str) -> None:
        self.X, self.y, *_ = load(name)

    def track_over_hnswlib_build(self, name: str) -> float:
        model = gp.CutClassifier(n_jobs=1, random_state=0)
        return relative_time(
            lambda: model.fit(self.X, self.y), lambda: build_hnswlib(self.X), rounds=1
        )


class Accuracy:
    """Points of test accuracy lost against exact k-NN, at the default settings."""

    params = ([*SPEED_SETS, "isolet", "segmentation", "gtsrb256", "higgs7500"], [1, 5])
    param_names = ("data", "k")
    unit = "points"

    def setup(self, name: str, k: int) -> None:
        self.split = load(name)

    def track_points_lost(self, name: str, k: int) -> float:
        X, y, queries, truth = self.split
        classes, codes = np.unique(y, return_inverse=True)
        votes = codes[gp.exact_neighbors(X, queries, k)[0]]
        exact = classes[[np.bincount(row).argmax() for row in votes]]
        ours = gp.CutClassifier(k, random_state=0).fit(X, y).score(queries, truth)
        return 100 * (np.mean(exact == truth) - ours)


class SmallData:
    """Time to fit and predict, over that of `KNeighborsClassifier` at its best, on every core."""

    params = ([(150, 4), (2000, 2), (1500, 64), (4000, 784)], [1, 10_000])
    param_names = ("shape", "queries")
    unit = "ratio"

    def track_over_scikit_learn(self, shape: tuple[int, int], n_queries: int) -> float:
        rng = np.random.default_rng(0)
        X, queries = rng.standard_normal(shape), rng.standard_normal((n_queries, shape[1]))
        models = gp.CutClassifier(5), *scikit_learn_classifiers(5, *shape, threads=True).values()
        return relative_time(
            *(lambda model=model: model.fit(X, X[:, 0] > 0).predict(queries) for model in models)
        )
