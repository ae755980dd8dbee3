"""Recall for each of 1,000 tenants over a million points, beside a plain audit and beside faiss.

Everything runs on one thread, and our times include wrapping, scoring and every interval.
"""

from functools import partial

import numpy as np

import graphprop as gp

from .audit import K, with_recall_95
from .best_settings import with_faiss_at_best
from .data import Array
from .timing import relative_time

POINTS, DIM, TENANTS = 1_000_000, 128, 1000


class TenantBenchmark:
    """A stored graph. Only the rows that the seed draws are filled in, which takes seconds."""

    unit = "ratio"
    timeout = 300

    def make_points(self, sizes: str) -> None:
        rng = np.random.default_rng(0)
        shares = np.ones(TENANTS) if sizes == "equal" else 1 / np.arange(1, TENANTS + 1)
        self.X = rng.random((POINTS, DIM), np.float32)
        self.labels = rng.choice(TENANTS, POINTS, p=shares / shares.sum())

    def audit(self, rows: Array, queries: int, *, groups: bool, partition: bool) -> gp.RecallResult:
        graph = gp.as_graph(rows, self.X, partition=self.labels if partition else None)
        labels = self.labels if groups else None
        return gp.graph_recall(graph, K, groups=labels, samples=queries, rng=0, n_jobs=1)

    def drawn(self, queries: int, *, groups: bool) -> tuple[Array, Array]:
        """Return arbitrary rows, and those of them that an audit reads."""
        rows = (np.arange(POINTS)[:, None] + np.arange(1, K + 1)).astype(np.int32) % POINTS
        return rows, self.audit(rows, queries, groups=groups, partition=True).scores.ids

    def by_tenant(self, ids: Array) -> list[Array]:
        labels = self.labels[ids].astype(np.int16)  # which NumPy sorts in linear time
        ends = np.bincount(labels, minlength=TENANTS).cumsum()
        return np.split(ids[np.argsort(labels, kind="stable")], ends[:-1])

    def faiss_loop(self, sample: Array, k: int) -> Array:
        """Return the neighbours of the sample, in the order of `by_tenant`."""
        import faiss

        pairs = zip(self.by_tenant(sample), self.by_tenant(np.arange(POINTS)), strict=True)
        return np.vstack(
            [
                members[faiss.knn(self.X.take(asked, 0), self.X.take(members, 0), k + 1)[1][:, 1:]]
                for asked, members in pairs
            ]
        )

    def rows_within_tenants(self, queries: int) -> tuple[Array, Array]:
        rows, sample = self.drawn(queries, groups=True)
        rows[np.hstack(self.by_tenant(sample))] = with_recall_95(self.faiss_loop(sample, K + 1))
        return rows, sample


class Partitions(TenantBenchmark):
    """A default audit checks at least 100 points of each tenant."""

    params = (("equal", "skewed"), (10_000, 100_000))
    param_names = ("sizes", "queries")

    def setup(self, sizes: str, queries: int) -> None:
        self.make_points(sizes)
        self.rows, self.sample = self.rows_within_tenants(queries)

    def track_time_over_faiss_loop(self, sizes: str, queries: int) -> float:
        import faiss

        faiss.omp_set_num_threads(1)
        # What suits the mean tenant can be four times too slow for the largest, so both race.
        counts = queries // TENANTS, max(map(len, self.by_tenant(self.sample)))
        loop = partial(self.faiss_loop, self.sample, K)
        return relative_time(
            lambda: self.audit(self.rows, queries, groups=True, partition=True),
            *(with_faiss_at_best(loop, count, DIM, K + 1) for count in counts),
            rounds=2,
        )


class TenantsOverPlain(TenantBenchmark):
    """Two queries a tenant: the fewer there are, the more the work for each tenant shows."""

    QUERIES = 2000

    def rows_among_all(self, *, groups: bool) -> Array:
        rows, sample = self.drawn(self.QUERIES, groups=groups)
        rows[sample] = with_recall_95(gp.exact_neighbors(self.X, self.X[sample], K + 2)[0][:, 1:])
        return rows

    def over_plain(self, *, partition: bool) -> float:
        self.make_points("skewed")
        count, plain = self.QUERIES, self.rows_among_all(groups=False)
        rows = self.rows_within_tenants(count)[0] if partition else self.rows_among_all(groups=True)
        return relative_time(
            lambda: self.audit(rows, count, groups=True, partition=partition),
            lambda: self.audit(plain, count, groups=False, partition=False),
            rounds=2,
        )

    def track_groups(self) -> float:
        return self.over_plain(partition=False)

    def track_partitions(self) -> float:
        return self.over_plain(partition=True)
