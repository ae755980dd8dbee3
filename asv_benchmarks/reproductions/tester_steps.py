"""The measurements of Fichtenberger and Rohde's section 5, and of their lower bound."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import product
from pathlib import Path
from time import process_time
from typing import Any

import numpy as np
from benchmarks.data import Array, cached
from benchmarks.timing import seconds

import graphprop as gp
from graphprop.audit.source import QuerySource
from graphprop.instances import line_gadgets, query_lower_bound

from .study import BUNDLED, Record, Steps, pooled, split

CONSTANTS = list(product((0.001, 0.01, 0.1), (0.05, 0.5, 5)))
TESTERS: dict[str, dict[str, Any]] = {
    **{f"{c1:g}, {c2:g}": {"method": "paper", "c1": c1, "c2": c2} for c1, c2 in CONSTANTS},
    "auto": {"method": "auto"},
}
TIMED_EPSILON = 0.01  # the border between the two buckets that the paper times
GADGET_K, GADGET_EPSILON = 10, 0.1
BUDGETS_IN_ROOTS = (0.5, 1, 2, 4, 6, 8, 12, 16, 24)


@dataclass(frozen=True)
class Family:
    """Indexes of many qualities: each of `builds`, searched with each of `efs`."""

    name: str
    k: int
    backend: str
    builds: tuple[dict[str, Any], ...]
    efs: tuple[int | None, ...] = (None,)


def _descent(k: int, *efforts: tuple[int, ...]) -> Family:
    """An effort is the length of a row, the rounds, and perhaps the trees that start it."""
    names = "n_neighbors", "n_iters", "n_trees"
    builds = tuple(dict(zip(names, effort, strict=False)) for effort in efforts)
    return Family("NN-descent", k, "pynndescent", builds)


def _nmslib(name: str, links: tuple[int, ...], efs: tuple[int, ...]) -> Family:
    builds = tuple({"method": name.lower(), "M": M, "ef_construction": 100} for M in links)
    return Family(name, 10, "nmslib", builds, efs)


@dataclass(frozen=True)
class Scale:
    sets: tuple[str, ...]
    rows: int
    families: tuple[Family, ...]
    #: Runs of each tester on each graph, and at each budget.
    runs: int
    gadget_runs: int
    gadget_sizes: tuple[int, ...]


FULL = Scale(
    sets=("mnist", "fashion", "sift10k"),
    rows=20_000,
    families=(
        _descent(10, (11, 1), (11, 2), (11, 9), (13, 9), (15, 9), (17, 9), (20, 9), (30, 9)),
        _descent(50, (51, 1, 1), (51, 1, 2), (51, 1, 4), (51, 1), (51, 2, 1), (51, 2)),
        _nmslib("HNSW", (6, 16), (11, 16, 22, 32, 50)),
        _nmslib("SW-graph", (6, 16), (11, 16, 22, 32, 50)),
    ),
    runs=20,
    gadget_runs=100,
    gadget_sizes=(10**4, 10**5, 10**6, 10**7),
)
QUICK = Scale(
    sets=("digits",),
    rows=600,
    families=(
        _descent(10, (11, 1)),
        _descent(50, (51, 1)),
        _nmslib("HNSW", (3,), (11, 30)),
        _nmslib("SW-graph", (3,), (11, 30)),
    ),
    runs=3,
    gadget_runs=8,
    gadget_sizes=(1000, 10_000),
)


def plan(quick: bool, folder: Path) -> Steps:
    scale, steps = QUICK if quick else FULL, {}
    for name, family in product(scale.sets, scale.families):
        details = f"{name}.{family.name.lower()}.k{family.k}"
        steps[f"rates.{details}"] = partial(rejection_rates, name, family, scale)
        rated = folder / f"rates.{details}.json"
        steps[f"times.{details}"] = partial(times, name, family, scale, rated)
    for n in scale.gadget_sizes:
        steps[f"threshold.{n}"] = partial(detection_rates, n, scale.gadget_runs)
    return steps


@lru_cache(maxsize=1)
def points_of(name: str, rows: int) -> Array:
    data = split(name, rows)
    return data.X if len(data.X) == rows else pooled(data)[0][:rows]


def true_neighbors(name: str, points: Array, k: int) -> tuple[Array, Array]:
    scan = partial(gp.exact_neighbors, points, None, k, n_jobs=1)
    ids, distances = scan() if name in BUNDLED else cached(f"{name}-{len(points)}.{k}-nn", scan)
    return ids.astype(np.int64), distances


def claimed_rows(graph: gp.Graph, k: int, truth: tuple[Array, Array]) -> tuple[Array, float]:
    """Return the k neighbours that a graph claims for each point, and their epsilon-distance."""
    reader = QuerySource(graph, k, None, 1)
    rows = reader.rows(np.arange(len(graph)))
    return rows.slots, float(reader.judge.misses(rows, *truth)[0].mean() / k)


def _searched_with(graph: gp.Graph, ef: int | None) -> gp.Graph:
    return graph if ef is None else graph.with_settings(ef=ef)


def _indexes(points: Array, family: Family) -> Iterator[tuple[Record, gp.Graph]]:
    for options in family.builds:
        graph = gp.build(points, backend=family.backend, rng=0, n_jobs=1, **options)
        for ef in family.efs:
            yield {"build": options, "ef": ef}, _searched_with(graph, ef)


def rejection_rates(name: str, family: Family, scale: Scale) -> list[Record]:
    points, k, records = points_of(name, scale.rows), family.k, []
    truth = true_neighbors(name, points, k)
    rng = np.random.default_rng(list(f"{name}{family.name}{k}".encode()))
    for conditions, index in _indexes(points, family):
        # The tester would get the same rows from the index, at a search each.
        rows, epsilon = claimed_rows(index, k, truth)
        check = partial(gp.check_knn, gp.as_graph(rows, points), k, rng=rng, n_jobs=1)
        rejected = {
            tester: np.mean([not check(**options).accepted for _ in range(scale.runs)])
            for tester, options in TESTERS.items()
        }
        about = {"data": name, "n": len(points), "index": family.name, "k": k, **conditions}
        records.append({**about, "epsilon": epsilon, "rejected": rejected})
    return records


def times(name: str, family: Family, scale: Scale, rated: Path) -> list[Record]:
    """Build again the index nearest to `TIMED_EPSILON`, and test it through its own search."""
    chosen = min(
        json.loads(rated.read_text()),
        key=lambda record: abs(math.log((record["epsilon"] + 1e-9) / TIMED_EPSILON)),
    )
    points, rng = points_of(name, scale.rows), np.random.default_rng(0)
    adapter = gp.graph.registry.by_name(family.backend)
    build = partial(adapter.build, metric="euclidean", n_threads=1, **chosen["build"])
    build(points[:500], rng=rng)  # imports and compiles

    began = process_time()
    index = build(points, rng=np.random.default_rng(0))
    built = process_time()
    graph = _searched_with(gp.as_graph(index, points), chosen["ef"])
    check = partial(gp.check_knn, graph, family.k, rng=rng, n_jobs=1)
    check(max_queries=1000)  # the first search loads nmslib's private copy
    spent = {"building": built - began, "wrapping": process_time() - built}
    testing = {
        tester: np.mean([seconds(partial(check, **options), process_time) for _ in range(5)])
        for tester, options in TESTERS.items()
    }
    return [{**chosen, **spent, "testing": testing}]


def detection_rates(n: int, runs: int) -> list[Record]:
    """Run Algorithm 1 with each budget split evenly between its two samples."""
    k, root, rng, records = GADGET_K, math.sqrt(n), np.random.default_rng(n), []
    for name, epsilon in (("D1", 0), ("D2", GADGET_EPSILON)):
        graph = line_gadgets(n, k, epsilon, rng=rng)
        for budget in (round(roots * root) for roots in BUDGETS_IN_ROOTS):
            subjects, targets = budget / 2 / (2 + 2 * k), budget / 2
            sizes = {"c1": subjects / (8 * k * root), "c2": targets / (k * root * math.log(10))}
            checks = [
                gp.check_knn(graph, method="paper", max_queries=budget, rng=rng, n_jobs=1, **sizes)
                for _ in range(runs)
            ]
            rate = np.mean([check.accepted is False for check in checks])
            bound = query_lower_bound(n, k, GADGET_EPSILON)
            records.append({"graph": name, "n": n, "budget": budget, "rate": rate, "bound": bound})
    return records
