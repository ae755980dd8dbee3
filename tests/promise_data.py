"""Random data for test_promises.py, and a float64 judge that shares no code with graphprop."""

from dataclasses import dataclass

import numpy as np

from reference import METRICS, distances

SHAPES = ["plain", "copies", "near-copies", "clusters", "outliers", "skewed", "grid", "offset"]
DTYPES = ["float32"] * 4 + ["float64", "float64", "float16", "uint8", "int8", "int64"]
#: New queries, whose mean recall is the truth. Those that a call is given are drawn from them.
POOL = 400
#: Brute force on n points of d dimensions takes n * n * d steps, and a case must stay quick.
MOST_STEPS = 4e7


def pick(rng, options):
    return options[rng.integers(len(options))]


def log_uniform(rng, low, high):
    return int(np.exp(rng.uniform(np.log(low), np.log(high + 1))))


@dataclass
class Data:
    shape: str
    metric: str
    points: np.ndarray
    labels: np.ndarray
    queries: np.ndarray

    def __str__(self):
        return f"{self.shape} {self.points.shape} {self.points.dtype} {self.metric}"


def draw_data(rng, metrics=METRICS, fewest=3):
    n = log_uniform(rng, 500, 2500) if rng.random() < 0.04 else log_uniform(rng, fewest, 500)
    dim = log_uniform(rng, 1, min(100, MOST_STEPS // n**2))
    shape, total = pick(rng, SHAPES), n + POOL
    classes = rng.integers(2, 9)
    shares = 0.25 ** np.arange(classes) if shape == "skewed" else np.ones(classes)
    labels = rng.choice(classes, total, p=shares / shares.sum())
    apart = {"clusters": pick(rng, [30, 1000]), "skewed": 4}.get(shape, 0.5)
    rows = rng.normal(size=(total, dim)) + apart * rng.normal(size=(classes, dim))[labels]
    if shape in ("copies", "near-copies"):
        originals = rng.integers(max(n // pick(rng, [2, 5, 30]), 1), size=n)
        copied = np.flatnonzero(rng.random(n) < pick(rng, [0.3, 1]))
        rows[copied], labels[copied] = rows[originals[copied]], labels[originals[copied]]
        if shape == "near-copies":
            rows[copied] += pick(rng, [1e-6, 1e-3, 3e-2]) * rng.normal(size=(len(copied), dim))
    elif shape == "outliers":
        rows *= rng.choice([1, pick(rng, [30, 1e4]), 0], (total, 1), p=[0.95, 0.04, 0.01])
    elif shape == "grid":
        rows = np.round(rows * pick(rng, [0.5, 2]))
    elif shape == "offset":
        rows += pick(rng, [100, 1e4, 1e6])
    rows = _stored_as(rows, np.dtype(pick(rng, DTYPES)))
    return Data(shape, pick(rng, metrics), rows[:n], labels[:n], rows[n:])


def _stored_as(rows, dtype):
    if dtype.kind == "f":
        return (rows / max(np.abs(rows).max() / 6e4, 1) if dtype == "f2" else rows).astype(dtype)
    if dtype.itemsize > 1:
        return np.round(10 * rows).astype(dtype)
    scaled = np.round(rows * 127 / max(np.abs(rows).max(), 1))
    return (scaled + 127 * (dtype.kind == "u")).astype(dtype)


class Judge:
    """Scores rows of point numbers by "What counts as wrong" in the manual."""

    def __init__(self, data, live=None, queries=None):
        self.metric, points = data.metric, data.points.astype(np.float64)
        subjects = points if queries is None else queries.astype(np.float64)
        self.tolerance = 4 * np.sqrt(points.shape[1]) * 2.0**-24
        self.norms, self.subject_norms = (np.linalg.norm(one, axis=1) for one in (points, subjects))
        #: Infinite for a point that is no candidate.
        self.table = distances(subjects, points, data.metric)
        if queries is None:
            np.fill_diagonal(self.table, np.inf)
        if live is not None:
            self.table[:, ~live] = np.inf

    def held(self, rows):
        """A mask of the candidates that each row holds. Rows are padded with -1."""
        mask = np.zeros((len(rows), self.table.shape[1] + 1), bool)
        np.put_along_axis(mask, rows, True, axis=1)
        return mask[:, :-1] & np.isfinite(self.table)

    def nearest(self, among, k):
        table = np.where(among, self.table, np.inf)
        columns = np.argpartition(table, k - 1)[:, :k]
        columns = np.take_along_axis(columns, np.take_along_axis(table, columns, 1).argsort(), 1)
        return columns, np.take_along_axis(table, columns, 1)

    def recalls(self, rows, k):
        """Each row's recall at half and at twice the tolerance, which bracket any rounding."""
        held = self.held(rows)
        entries, reach = (one[:, ::-1] for one in self.nearest(held, k))
        outsiders, gaps = self.nearest(~held, k)
        if self.metric == "inner_product":
            longer = np.maximum(self.norms[entries], self.norms[outsiders])
            scale = self.subject_norms[:, None] * longer
        else:
            scale = 1 if self.metric == "cosine" else np.where(np.isfinite(reach), reach, 0)
        return tuple(
            1 - (gaps < reach - factor * self.tolerance * scale).mean(axis=1) for factor in (0.5, 2)
        )

    def rounding(self, subject):
        """How far two float64 computations of one of the subject's distances may differ."""
        if self.metric == "inner_product":
            return 1e-12 * self.subject_norms[subject] * self.norms.max()
        return 1e-12 if self.metric == "cosine" else 0
