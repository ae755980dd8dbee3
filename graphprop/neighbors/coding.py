"""Chooses 8-bit codes for a walk, from a sample of points and their true neighbours."""

from typing import NamedTuple

import numpy as np

from .._core.points.space import DenseSpace
from .._core.scan.projection import multiply
from .._core.typing import Array, Floats, Slots
from .._core.walk.codes import Coder, axes_in, pack_basis
from ..exact import frame

SAMPLE_ROWS = 6000
TRIAL_ROWS = 400
PROJECTED_WIDTHS = (64, 128, 256, 512)
WIDEST_PLAIN_CODE = 1024
# Wider codes are tried while more neighbours than this are left in doubt.
TOLERATED_DOUBT = 7
# With more than this in doubt, the codes are not worth walking on.
MOST_DOUBT = 20


class Coding(NamedTuple):
    coder: Coder
    #: The spread of the codes' errors in squared distance, relative to the nearest neighbour's.
    noise: float
    #: The mean number of neighbours that the codes cannot tell from the nearest.
    doubt: float


def choose_coding(
    space: DenseSpace,
    query_slots: Slots,
    neighbors: Slots,
    rng: np.random.Generator,
    n_threads: int,
    *,
    quick: bool = False,
) -> Coding:
    """Return the narrowest codes that rank the queries' neighbours well, or else the best.

    Codes that serve once should be `quick`: fitted to fewer rows, at fewer widths.
    """
    normalize, dim = space.metric == "cosine", space.dim
    query_slots, neighbors = query_slots[:TRIAL_ROWS], neighbors[:TRIAL_ROWS]
    picked = np.sort(
        rng.choice(
            space.size, min(space.size, SAMPLE_ROWS // 4 if quick else SAMPLE_ROWS), replace=False
        )
    )
    sample, origins, nearest = (
        np.asarray(space.as_queries(slots).vectors)
        for slots in (picked, query_slots, neighbors[:, 0])
    )
    centre, scale = frame.centre_and_scale(sample[frame.spread(1024, len(sample))])
    widths = [width for width in PROJECTED_WIDTHS if 1.5 * width < dim and width < len(sample)]
    widths = widths[1:2] or widths if quick else widths
    trial = _Trial(space, query_slots, neighbors, n_threads)
    tried = []
    if widths:
        rows, origins, nearest = (
            frame.in_frame(part.copy(), centre, scale) for part in (sample, origins, nearest)
        )
    for width in widths:
        axes = frame.principal_axes(rows, width + 12, n_threads, iterations=2 if quick else 4)
        basis = frame.mixed(axes[:, : axes_in(width)], n_threads)
        gain = _gain(np.abs(multiply(rows, basis, n_threads)).max(axis=1))
        residual_mean, correlation = _residuals(origins, nearest, basis, n_threads)
        panels = pack_basis(basis)
        coder = Coder(centre, gain * scale, panels, normalize, residual_mean * gain, correlation)
        tried.append(trial.judge(coder))
        if tried[-1].doubt <= TOLERATED_DOUBT * (2 if quick else 1):
            return tried[-1]
    if dim <= WIDEST_PLAIN_CODE or not tried:
        low, high = np.quantile(sample, [0.0005, 0.9995], axis=0, method="nearest")
        middle = (low + high) / 2
        gain = _gain(np.abs(sample - middle).max(axis=1) * scale) * scale
        tried.append(trial.judge(Coder(middle, gain, None, normalize)))
    return min(tried, key=lambda coding: coding.doubt)


def _gain(peaks: Array) -> float:
    """Fit rows with these largest coordinates into a byte, giving up only far outliers."""
    widest = min(1.02 * peaks.max(), 1.25 * np.quantile(peaks, 0.99), 8 * np.quantile(peaks, 0.8))
    return 127 / float(widest) if widest > 1e-6 else 1.0


def _residuals(first: Array, second: Array, basis: Floats, n_threads: int) -> tuple[float, float]:
    """Return the usual length and the correlation of what a basis leaves of pairs of neighbours."""
    first, second = (
        rows - multiply(multiply(rows, basis, n_threads), basis.T, n_threads)
        for rows in (first, second)
    )
    lengths = np.linalg.norm(first, axis=1), np.linalg.norm(second, axis=1)
    cosines = np.einsum("ij,ij->i", first, second) / (lengths[0] * lengths[1] + 1e-30)
    correlation = float(np.clip(cosines.mean(), 0, 0.9))
    return float(np.median(lengths[0])) * (1 + correlation) / 2, correlation


class _Trial:
    """Compares the codes' distances from queries to their neighbours with the true ones."""

    def __init__(
        self, space: DenseSpace, query_slots: Slots, neighbors: Slots, n_threads: int
    ) -> None:
        self.queries, self.points = (
            DenseSpace(
                space.points, space.metric, slots if space.rows is None else space.rows[slots]
            )
            for slots in (query_slots, neighbors.ravel())
        )
        self.n_threads = n_threads
        gaps = (
            np.asarray(space.as_queries(row).vectors) - space.as_queries(query_slots[[i]]).vectors
            for i, row in enumerate(neighbors)
        )
        self.squared = np.array([np.einsum("ij,ij->i", gap, gap) for gap in gaps])

    def judge(self, coder: Coder) -> Coding:
        queries, extras = coder.encode_all(self.queries, True, self.n_threads)
        points, _ = coder.encode_all(self.points, False, self.n_threads)
        gaps = points.reshape(len(queries), -1, coder.width) - queries[:, None].astype(np.float32)
        coded, true = np.einsum("ijk,ijk->ij", gaps, gaps), self.squared * coder.gain**2
        nearest = coded[:, :1] + np.nan_to_num(extras[:, :1], posinf=0)
        noise = 0.0
        if coder.basis is not None:
            errors = np.diff((coded - true)[:, :8]) / (nearest + coder.width)
            noise = float(np.quantile(np.abs(errors), 0.95)) / 2
        tolerance = 2.25 * noise * nearest + 2 * np.sqrt(coded[:, :1]) + coder.width / 16
        doubt = (true[:, 1:] <= true[:, :1] + tolerance).sum(axis=1).mean()
        return Coding(coder, noise, float(doubt))
