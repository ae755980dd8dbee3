"""graphprop's own backend: a navigable small world, under any metric."""

from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import numpy as np

from .._core.points.space import Space
from .._core.typing import Array, Mask, Metric, Settings, Slots
from .._core.walk.nsw import build_nsw
from .._core.walk.search import Searcher
from .._utils.validation import as_count
from ..adapter import Adapter, IdMap, Layer, Layers, Setting
from .spaces import make_space

RANDOM_STARTS = 4  # it has no entry point, and one start may be stuck in a far cluster


@dataclass(frozen=True, eq=False)
class NswIndex:
    """Undirected links as a CSR matrix holds them: row i is `entries[offsets[i]:offsets[i+1]]`."""

    points: Array
    metric: Metric
    offsets: Slots
    entries: Array


def nsw_links(
    space: Space, rng: np.random.Generator, M: int = 16, ef_construction: int = 64
) -> tuple[Slots, Array]:
    links, beam = as_count("M", M), as_count("ef_construction", ef_construction)
    return build_nsw(space, links, beam, RANDOM_STARTS, rng)


class NswAdapter(Adapter):
    name = "nsw"
    tunable = MappingProxyType({"ef": Setting(1)})
    settings = MappingProxyType({"ef": 10})

    @classmethod
    def accepts(cls, source: object) -> bool:
        return isinstance(source, NswIndex)

    def __init__(self, source: NswIndex, metric: Metric | None) -> None:
        self.source, self.points, self.metric = source, source.points, source.metric
        self.ids = IdMap(len(source.points))
        self._layer = Layer.from_csr(source.offsets, source.entries)
        self._space = make_space(source.points, source.metric)

    @classmethod
    def build(
        cls,
        points: Array,
        metric: Metric,
        *,
        rng: np.random.Generator,
        n_threads: int,
        M: int = 16,
        ef_construction: int = 64,
    ) -> Any:
        """Link each point to the `M` nearest that a beam of `ef_construction` finds before it."""
        links = nsw_links(make_space(points, metric), rng, M, ef_construction)
        return NswIndex(points, metric, *links)

    def layers(self) -> Layers:
        return Layers((self._layer,))

    def search(
        self, queries: Array, k: int, *, settings: Settings, allowed: Mask | None, n_threads: int
    ) -> Slots:
        found, _ = Searcher(self._space, [self._layer], -1, allowed).search(
            self._space.query_probes(queries),
            k,
            int(settings["ef"]),
            starts=RANDOM_STARTS,
            n_threads=n_threads,
        )
        return found[:, 0]
