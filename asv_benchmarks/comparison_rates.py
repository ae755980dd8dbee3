"""Prints how often `compare` reaches each verdict.

    python comparison_rates.py RECALL DATA...

A pool of queries is scored once on each index. Its mean difference is the truth, and samples drawn
from it with replacement are judged as `compare` judges them.
"""

import sys

import numpy as np
from benchmarks.data import load

import graphprop as gp
from graphprop.audit.comparing.interval import paired_estimate

POINTS, POOL, QUERIES, DRAWS = 12_000, 4000, 1000, 400
RECALL, DROP, TOLERANCE = float(sys.argv[1]), 0.015, 0.005
INDEXES = {
    "hnswlib": ("ef", {"M": 16, "ef_construction": 100}),
    "faiss": ("nprobe", {"factory": "IVF128,Flat"}),
}


def scores_near(graph, setting, queries, recall):
    """Return the value of the setting whose recall is nearest to this, and its scores."""
    low, high, tried = 1, 128, {}
    while low <= high:
        view = graph.with_settings(**{setting: (value := (low + high) // 2)})
        scores = gp.query_recall(view, queries=queries, samples=len(queries), n_jobs=1).scores
        tried[value] = scores.recall[np.argsort(scores.ids)]
        low, high = (value + 1, high) if tried[value].mean() < recall else (low, value - 1)
    return min(tried.items(), key=lambda item: abs(item[1].mean() - recall))


def rates(differences):
    rng, true = np.random.default_rng(0), differences.mean()
    found = [paired_estimate(rng.choice(differences, QUERIES), 0.95, None) for _ in range(DRAWS)]
    low, high = np.array([(one.low, one.high) for one in found]).T
    shares = high < -TOLERANCE, high < 0, low >= -TOLERANCE, (low <= true) & (true <= high)
    return [f"{true:+.4f}", f"{differences.std():.2f}", *(f"{one.mean():.0%}" for one in shares)]


print("Data | Index | Change | Truth | Deviation | Fails | Shown lower | Passes | Covered")
for name in sys.argv[2:]:
    data = load(name)
    points, queries = data.X[:POINTS], data.X_test[:POOL]
    for backend, (setting, options) in INDEXES.items():
        order = np.random.default_rng(0).permutation(len(points))
        first, second = (
            gp.build(rows, backend=backend, rng=seed, n_jobs=1, **options)
            for seed, rows in enumerate([points, points[order]])
        )
        _, before = scores_near(first, setting, queries, RECALL)
        for change, graph, drop in [
            ("setting", first, DROP),
            ("rebuilt, lower setting", second, DROP),
            ("rebuilt", second, 0),
        ]:
            _, after = scores_near(graph, setting, queries, before.mean() - drop)
            print(name, backend, change, *rates(after - before), sep=" | ", flush=True)
