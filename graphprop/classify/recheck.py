"""Exact search over an adaptive model's vertices, for queries whose walk cannot be trusted."""

from typing import NamedTuple

import numpy as np

from .._core.points.space import DenseSpace
from .._core.scan.ranking import nearest_candidates
from .._core.typing import Array, Floats, Slots
from .._core.walk.codes import Coder, Router
from ..exact import Scanner
from ..exact.neighbors import search_all
from .model import SpaceMaker, State
from .vertices import HARMLESS_ROUNDING, metric_of, rows_of

# The scan rounds every point anew for each batch, which fewer queries than this do not repay.
FEWEST_SCANNED = 32


class CodeFilter(NamedTuple):
    """Rules vertices out by their codes, which but for rounding never overstate a distance."""

    coder: Coder
    router: Router
    codes: Array
    node_radii: Array

    def candidates(self, query: Array, distance: float) -> Slots:
        """Return all vertices within a Euclidean distance of a query, and some others."""
        code, extras = self.coder.encode_all(DenseSpace(query[None], "euclidean"), False, 1)
        if np.isnan(extras).any():  # too large to encode
            return np.arange(len(self.codes))
        # Each of two codes is off by up to half a unit a byte, and the length that a projection
        # leaves out by up to 1% of the whole, as it comes from a difference of squares.
        length = np.sqrt(np.square(code[0], dtype=float).sum() + extras[0, 1])
        rounding = self.coder.width**0.5 + (0 if self.coder.basis is None else 0.02 * length)
        reach = distance * self.coder.gain * (1 + HARMLESS_ROUNDING) + rounding
        return self.router.within(self.codes, self.node_radii, code[0], reach)


class Recheck:
    def __init__(
        self, state: State, make_space: SpaceMaker, code_filter: CodeFilter | None
    ) -> None:
        self.state, self.code_filter = state, code_filter
        sizes = np.diff(state["row_starts"])
        vertex_of = np.zeros(len(state["rows"]), np.int64)
        vertex_of[state["rows"]] = np.repeat(np.arange(len(sizes)), sizes)
        # The slots of this space are training rows, so that ties go to the earlier row.
        space = make_space(state["points"])
        if dense := space.dense:
            space = DenseSpace(dense.points, dense.metric, vertex_of)
        else:
            space = make_space(state["points"][vertex_of])
        self.space, self.metric = space, metric_of(space)

    def nearest(self, queries: Array, found: Slots, n_threads: int) -> tuple[Slots, Floats]:
        """Return each query's nearest rows, as many as a walk `found`, and their distances."""
        k = found.shape[1]
        bounded = self.metric in ("euclidean", "cosine")
        if self.code_filter is None or not bounded or len(queries) >= FEWEST_SCANNED:
            return search_all(Scanner(self.space, None, n_threads), queries, k)
        prepared, offsets = self.space.query_probes(queries), np.arange(len(queries) + 1) * k
        radii = nearest_candidates(self.space, prepared, offsets, found.ravel(), k, 1)[1][:, -1]
        if self.metric == "cosine":
            radii = np.sqrt(2 * radii.clip(min=0))
        candidates = [
            np.append(rows, rows_of(self.state, self.code_filter.candidates(query, radius), k)[0])
            for query, radius, rows in zip(queries, radii, found, strict=True)
        ]
        offsets = np.cumsum([0, *map(len, candidates)])
        return nearest_candidates(
            self.space, prepared, offsets, np.concatenate(candidates), k, n_threads
        )
