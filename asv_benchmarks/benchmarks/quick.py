"""The set that `make bench-compare` runs on two commits: generated data, no peers, one thread.

Beside time and memory it tracks counts and miss rates, which a seed fixes and noise cannot move.
"""

import numpy as np

import graphprop as gp

from .survey.inputs import Data, K, Shape
from .survey.sources import build_hnswlib

ONE = {"rng": 0, "n_jobs": 1}
WIDE, FLAT = Shape(20_000, 128), Shape(100_000, 3)


class Quick:
    rounds = 2
    repeat = (3, 10, 1.0)
    warmup_time = 0.05


class Exact(Quick):
    params = (["sieve", "manhattan", "tree", "one query"],)
    param_names = ("route",)

    def setup(self, route: str) -> None:
        data = Data(FLAT if route == "tree" else WIDE)
        count = {"tree": 10_000, "one query": 1}.get(route, 500)
        self.arguments = data.X, data.queries[:count], K
        self.metric = "manhattan" if route == "manhattan" else "euclidean"

    def time_neighbors(self, route: str) -> None:
        gp.exact_neighbors(*self.arguments, metric=self.metric, n_jobs=1)


class Built(Quick):
    """Each commit makes these once. hnswlib builds on one thread, so they are the same for all."""

    def setup_cache(self) -> dict[str, object]:
        data = Data(WIDE)
        index = build_hnswlib(data.X)
        index.save_index("index.bin")
        rows = index.knn_query(data.X, K + 1, num_threads=1)[0].astype(np.int32)
        gp.CutClassifier(n_jobs=1, random_state=0).fit(data.X, data.y).save("model")
        labels = data.y[gp.exact_neighbors(data.X, data.queries, 1)[0][:, 0]]
        return {"data": data, "rows": rows, "labels": labels}

    def setup(self, built: dict[str, object]) -> None:
        vars(self).update(built)


class Audit(Built):
    def stored(self) -> gp.Graph:
        return gp.as_graph(self.rows, self.data.X)

    def index(self) -> gp.Graph:
        return gp.as_graph("index.bin", metric="euclidean", settings={"ef": 24})

    def time_graph_recall(self, _: object) -> None:
        gp.graph_recall(self.stored(), samples=1000, **ONE)

    def time_query_recall(self, _: object) -> None:
        gp.query_recall(self.index(), samples=1000, **ONE)

    def time_check_knn(self, _: object) -> None:
        gp.check_knn(self.index(), **ONE)

    def time_diagnose(self, _: object) -> None:
        gp.diagnose(self.index(), **ONE)

    def time_tune(self, _: object) -> None:
        gp.tune(self.index(), **ONE)

    def time_repair(self, _: object) -> None:
        gp.repair(self.stored(), **ONE)

    def peakmem_graph_recall(self, _: object) -> None:
        gp.graph_recall(self.stored(), samples=10_000, **ONE)

    def peakmem_repair(self, _: object) -> None:
        gp.repair(self.stored(), **ONE)

    def track_distances_to_reach_the_margin(self, _: object) -> int:
        return gp.graph_recall(self.stored(), **ONE).cost.distances

    def track_oracle_queries_to_reject(self, _: object) -> int:
        graph = self.stored()
        return sum(gp.check_knn(graph, rng=seed).cost.queries for seed in range(20))

    def track_searches_to_reject(self, _: object) -> int:
        graph = self.index()
        return sum(gp.check_knn(graph, rng=seed).cost.searches for seed in range(20))

    def track_miss_rate_after_repair(self, _: object) -> float:
        mended = gp.repair(self.stored(), **ONE).graph
        return 1 - gp.graph_recall(mended, samples=len(mended)).value

    track_distances_to_reach_the_margin.unit = "distances"
    track_oracle_queries_to_reject.unit = "queries"
    track_searches_to_reject.unit = "searches"
    track_miss_rate_after_repair.unit = "share"


class Classify(Built):
    def setup(self, built: dict[str, object]) -> None:
        super().setup(built)
        self.model, self.queries = gp.CutClassifier.load("model"), self.data.queries

    def time_fit(self, _: object) -> None:
        gp.CutClassifier(n_jobs=1, random_state=0).fit(self.data.X[:12_000], self.data.y[:12_000])

    time_fit.repeat = 2

    def time_predict(self, _: object) -> None:
        self.model.predict(self.queries)

    def time_predict_one(self, _: object) -> None:
        self.model.predict(self.queries[:1])

    def peakmem_predict(self, _: object) -> None:
        self.model.predict(self.queries)

    def track_distances_a_query(self, _: object) -> float:
        if not hasattr(self.model, "algorithm_"):  # such a commit counts its work in another way
            return float("nan")
        model = self.model._fitted.model
        counts = model.graph.neighbors(self.queries, model.index.rule(1, False, model.effort), 1)[3]
        return sum(counts[1:]) / len(self.queries)

    def track_miss_rate(self, _: object) -> float:
        return float(np.mean(self.model.predict(self.queries) != self.labels))

    track_distances_a_query.unit = "distances"
    track_miss_rate.unit = "share"


def timeraw_import() -> tuple[str, str]:
    return "import graphprop", "import numpy"
