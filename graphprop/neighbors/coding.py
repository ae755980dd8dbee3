"""Chooses 8-bit codes for a walk, from a sample of points and their true neighbours."""

from functools import partial
from typing import NamedTuple

import numpy as np

from .._core.points.space import DenseSpace
from .._core.scan.projection import multiply
from .._core.typing import Array, Floats, Slots
from .._core.walk.codes import RESIDUAL_BYTES, Coder, pack_basis
from ..exact import Scanner, frame

# Axes are fitted to this many points, and judged on so many neighbours of each query.
FITTED_POINTS, JUDGED_NEIGHBORS = 6000, 24
# Whole cache lines, doubling.
PROJECTED_WIDTHS = (64, 128, 256, 512)
WIDEST_PLAIN_CODE = 1024
# Each neighbour that codes confuse with the nearest costs an exact distance. Wider codes are tried
# beyond the first figure, and near all that were judged, the codes are not worth walking on.
TOLERATED_CONFUSED, MOST_CONFUSED = 7, 20
# Codes are judged for a beam a little below the narrowest that the classifier takes.
JUDGED_BEAM = 26


class Sample(NamedTuple):
    """Random vertices, with their nearest others and the distances to those."""

    vertices: Slots
    neighbors: Slots
    distances: Floats

    @classmethod
    def of(cls, scanner: Scanner, vertices: Slots) -> "Sample":
        count = min(JUDGED_NEIGHBORS, scanner.size - 1)
        return cls(vertices, *scanner.nearest(scanner.space.as_queries(vertices), count))


class Codes(NamedTuple):
    coder: Coder
    #: Each vertex's code.
    table: Array
    #: The spread of the codes' errors in squared distance, relative to the nearest neighbour's.
    noise: float
    #: Whether they rank neighbours well enough to walk on. If not, they only choose starts.
    useful: bool


class _Judged(NamedTuple):
    coder: Coder
    noise: float
    #: The mean number of neighbours that the codes cannot tell from the nearest.
    n_confused: float


def error_share(noise: float, beam: float) -> float:
    """Return the share of a squared distance by which a walk allows its codes to err.

    A wider beam asks for fewer mistakes, and a normal error's quantiles grow slowly: this is 2.3
    spreads at a beam of 32, and 4.2 at 4,096. The benchmark `StoppingRule` varies it.
    """
    return float(noise * 1.5 * beam**0.125)


def encode(
    space: DenseSpace,
    sample: Sample,
    rng: np.random.Generator,
    n_threads: int,
    *,
    quick: bool = False,
) -> Codes:
    """Return the narrowest codes that rank the sample's neighbours well, or else the best.

    Codes that serve once should be `quick`: fitted to fewer points, at fewer widths.
    """
    queries, neighbors, _ = sample
    normalize, dim = space.metric == "cosine", space.dim
    count = min(space.size, FITTED_POINTS // 4 if quick else FITTED_POINTS)
    picked = np.sort(rng.choice(space.size, count, replace=False))
    fitted, origins, nearest = (
        np.asarray(space.as_queries(slots).vectors) for slots in (picked, queries, neighbors[:, 0])
    )
    centre, scale = frame.centre_and_scale(fitted[frame.spread(1024, count)])
    widths = [width for width in PROJECTED_WIDTHS if 1.5 * width < dim and width < count]
    widths = widths[1:2] or widths if quick else widths
    judge = partial(_judge, space, sample, n_threads)
    tried = []
    if widths:
        framed, origins, nearest = (
            frame.in_frame(part.copy(), centre, scale) for part in (fitted, origins, nearest)
        )
    for width in widths:
        axes = frame.principal_axes(framed, width + 12, n_threads, iterations=2 if quick else 4)
        basis = frame.mixed(axes[:, : width - RESIDUAL_BYTES], n_threads)
        gain = _gain(np.abs(multiply(framed, basis, n_threads)).max(axis=1))
        residual_mean, correlation = _residuals(origins, nearest, basis, n_threads)
        panels = pack_basis(basis)
        coder = Coder(centre, gain * scale, panels, normalize, residual_mean * gain, correlation)
        tried.append(judge(coder))
        if is_enough := tried[-1].n_confused <= TOLERATED_CONFUSED * (2 if quick else 1):
            break
    if not tried or (dim <= WIDEST_PLAIN_CODE and not is_enough):
        low, high = np.quantile(fitted, [0.0005, 0.9995], axis=0, method="nearest")
        middle = (low + high) / 2
        gain = _gain(np.abs(fitted - middle).max(axis=1) * scale) * scale
        tried.append(judge(Coder(middle, gain, None, normalize)))
    coder, noise, n_confused = min(tried, key=lambda one: one.n_confused)
    useful = space.metric != "manhattan" and n_confused <= MOST_CONFUSED < neighbors.shape[1]
    return Codes(coder, coder.encode_all(space, False, n_threads)[0], noise, useful)


def _gain(peaks: Array) -> float:
    """Fit points with these largest coordinates into a byte, giving up only far outliers."""
    widest = min(1.02 * peaks.max(), 1.25 * np.quantile(peaks, 0.99), 8 * np.quantile(peaks, 0.8))
    return 127 / float(widest) if widest > 1e-6 else 1.0


def _residuals(first: Array, second: Array, basis: Floats, n_threads: int) -> tuple[float, float]:
    """Return the usual length and the correlation of what a basis leaves of pairs of neighbours."""
    first, second = (
        ends - multiply(multiply(ends, basis, n_threads), basis.T, n_threads)
        for ends in (first, second)
    )
    lengths = np.linalg.norm(first, axis=1), np.linalg.norm(second, axis=1)
    cosines = np.einsum("ij,ij->i", first, second) / (lengths[0] * lengths[1] + 1e-30)
    correlation = float(np.clip(cosines.mean(), 0, 0.9))
    return float(np.median(lengths[0])) * (1 + correlation) / 2, correlation


def _judge(space: DenseSpace, sample: Sample, n_threads: int, coder: Coder) -> _Judged:
    """Compare the codes' distances from the sample to its neighbours with the true ones."""
    origins, ends = (DenseSpace(space.vectors(slots.ravel()), space.metric) for slots in sample[:2])
    queries, extras = coder.encode_all(origins, True, n_threads)
    points, _ = coder.encode_all(ends, False, n_threads)
    squared = 2 * sample.distances if coder.normalize else sample.distances**2
    gaps = points.reshape(len(queries), -1, coder.width) - queries[:, None].astype(np.float32)
    coded, true = np.einsum("ijk,ijk->ij", gaps, gaps), squared * coder.gain**2
    offsets, noise = np.nan_to_num(extras[:, 0], posinf=0), 0.0
    if coder.basis is not None:  # 95% of a normal error lies within two spreads
        errors = np.diff((coded - true)[:, :8]) / (coded[:, 0] + offsets + coder.width)[:, None]
        noise = float(np.quantile(np.abs(errors), 0.95)) / 2
    share = error_share(noise, JUDGED_BEAM)
    slack = [[coder.tolerance(*one, share)] for one in zip(coded[:, 0], offsets, strict=True)]
    return _Judged(coder, noise, float((true[:, 1:] <= true[:, :1] + slack).sum(axis=1).mean()))
