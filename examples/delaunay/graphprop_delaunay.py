"""A graphprop backend for SciPy's Delaunay triangulation, searched by walking its edges."""

from types import MappingProxyType
from typing import Any

from graphprop import adapter as ga


class DelaunayAdapter(ga.Adapter):
    name = "delaunay"
    library = "scipy"
    metric = "euclidean"
    tunable = MappingProxyType({"ef": ga.Setting(1, at_least_k=True)})
    settings = MappingProxyType({"ef": 10})

    @classmethod
    def accepts(cls, source: object) -> bool:
        return ga.comes_from(source, "scipy") and hasattr(source, "vertex_neighbor_vertices")

    def __init__(self, source: Any, metric: ga.Metric | None) -> None:
        self.source, self.points, self.ids = source, source.points, ga.IdMap(source.npoints)
        self.space = ga.DenseSpace(source.points, "euclidean")
        edges = ga.Layer.from_csr(*source.vertex_neighbor_vertices)
        self.links = ga.Layers((edges,), entry=int(source.simplices[0, 0]), beam_setting="ef")

    @classmethod
    def build(cls, points: ga.Array, metric: ga.Metric, *, rng: Any, n_threads: int) -> Any:
        ga.one_of("delaunay's metric", metric, ("euclidean",))
        return ga.require("scipy.spatial", "scipy").Delaunay(points)

    def layers(self) -> ga.Layers:
        return self.links

    def search(
        self, queries: ga.Array, k: int, *, settings: ga.Settings, allowed: Any, n_threads: int
    ) -> ga.Slots:
        probes = self.space.query_probes(queries)
        return self.links.replay(self.space, probes, k, settings, allowed, n_threads)
