"""Chooses, from a few rows, the frame in which the scan bounds distances.

Nothing here can change a result: the bounds hold in any frame, under any orthonormal basis.
"""

import numpy as np

from .._core.points.space import Queries
from .._core.scan.projection import multiply, orthonormal, to_panels
from .._core.typing import Array, Floats, Slots
from ..planning.scan import plan_projection

CENTRE_ROWS = 64
BASIS_ROWS = 768
TRIAL_ROWS = 512
TRIAL_QUERIES = 96
COMPONENT_CHOICES = (16, 32, 48, 64, 96, 128)


def spread(count: int, total: int) -> Slots:
    """Return up to `count` distinct positions, evenly spaced."""
    count = min(count, total)
    return np.arange(count) * total // count


def centre_and_scale(rows: Array) -> tuple[Floats, float]:
    """Return a centre that outliers do not move, and the power of two that makes rows about 1."""
    with np.errstate(over="ignore", invalid="ignore"):
        reach = np.abs(rows - rows.mean(axis=0)).max(axis=1)
        centre = rows[np.argsort(reach)[: len(rows) - len(rows) // 4]].mean(axis=0)
        typical = np.sort(np.abs(rows - centre).max(axis=1))[len(rows) * 3 // 4]
    if not np.isfinite(typical):
        return np.zeros(rows.shape[1]), 1.0
    typical = max(typical, 2.0**-40 * np.abs(centre).max()) or 1.0
    return centre, float(2.0 ** -np.clip(np.round(np.log2(typical)), -100, 100))


def principal_axes(rows: Array, count: int, n_threads: int, iterations: int = 2) -> Floats:
    """Return orthonormal columns near the centred rows' principal axes, the strongest first."""
    axes = rows[spread(count, len(rows))].T
    columns = np.ascontiguousarray(rows.T)
    for _ in range(iterations):
        axes = orthonormal(multiply(columns, multiply(rows, axes, n_threads), n_threads))
    return axes


def mixed(axes: Floats, n_threads: int) -> Floats:
    """Return an orthonormal basis of the same span whose coordinates share the variance evenly."""
    rotation = orthonormal(np.random.default_rng(0).standard_normal((axes.shape[1],) * 2))
    return orthonormal(multiply(axes, rotation, n_threads))


def in_frame(vectors: Array, centre: Floats, scale: float) -> Array:
    """Overwrite vectors with their place in the frame, outliers drawn in."""
    with np.errstate(over="ignore"):
        vectors -= centre.astype(vectors.dtype)
        vectors *= scale
    return vectors.clip(-1e3, 1e3, out=vectors).astype(np.float32, copy=False)


def choose_basis(
    sample: Array, queries: Queries, radii: Floats, frame: tuple[Floats, float], n_threads: int
) -> Array | None:
    """Return the panels of the projection that makes the scan cheapest, or None if none does.

    `radii` are Euclidean. Each choice is tried on pairs that the axes were not fitted to.
    """
    assert queries.vectors is not None
    picked = spread(TRIAL_QUERIES, len(queries))
    held_out = np.zeros(len(sample), bool)
    held_out[spread(TRIAL_ROWS, len(sample))] = True
    fitted, rows, asked = (
        in_frame(vectors, *frame)
        for vectors in (sample[~held_out], sample[held_out], queries.vectors[picked])
    )
    dim = sample.shape[1]
    most = min(dim // 3, 128 if len(queries) >= 2000 else 64)
    axes = principal_axes(fitted, most, n_threads)

    row_norms, query_norms = (np.einsum("ij,ij->i", part, part) for part in (rows, asked))
    lengths = query_norms[:, None] + row_norms
    # A query without a radius soon has one as near as the sample's second nearest row.
    nearby = np.partition(lengths - 2 * multiply(asked, rows.T, n_threads), 1)[:, 1]
    with np.errstate(over="ignore"):
        reach = 1.08 * np.minimum((radii[picked] * frame[1]) ** 2, nearby)[:, None]  # codes blur

    rows, asked = multiply(rows, axes, n_threads), multiply(asked, axes, n_threads)
    surviving = {}
    for count in (count for count in COMPONENT_CHOICES if count <= most):
        row_part, query_part = (
            np.column_stack([part, np.sqrt((norms - (part * part).sum(axis=1)).clip(min=0))])
            for part, norms in ((rows[:, :count], row_norms), (asked[:, :count], query_norms))
        )
        bounds = lengths - 2 * multiply(query_part, row_part.T, n_threads)
        surviving[count] = float(np.mean(bounds < reach))
    count = plan_projection(dim, len(queries), surviving)
    return to_panels(mixed(axes[:, :count], n_threads)) if count else None
