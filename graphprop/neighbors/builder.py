"""Builds the links that a walk follows, through a backend."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._core.points.space import DenseSpace, Space
from .._core.typing import Array, Metric
from ..adapter import Layer, Layers
from ..errors import InputError
from ..graph import build, registry
from ..graph.nsw import NswAdapter, nsw_links
from ..graph.wrap import check_options

HNSWLIB_METRICS = ("euclidean", "cosine", "inner_product")
# A neighbour index chooses its links afresh, so a rough graph serves it as well.
ROUGH_BUILD = {"hnswlib": {"ef_construction": 64}, "nsw": {"M": 12, "ef_construction": 32}}


class Builder:
    def __init__(
        self, backend: str, options: Mapping[str, Any] | None, metric: Metric, *, rough: bool
    ) -> None:
        if backend == "auto":
            backend = "hnswlib" if metric in HNSWLIB_METRICS else "nsw"
        elif metric == "hvdm" and backend != "nsw":
            raise InputError(f'metric="hvdm" needs backend "nsw" or "auto", not {backend!r}')
        adapter = NswAdapter if backend == "nsw" else registry.by_name(backend)
        check_options(adapter.build, dict(options or {}), backend)
        self.backend, self.metric = backend, metric
        self.options = {**(ROUGH_BUILD.get(backend, {}) if rough else {}), **(options or {})}

    def layers(
        self, points: Array, space: Space, rng: np.random.Generator, n_threads: int
    ) -> Layers:
        if self.backend == "nsw":
            return Layers((Layer.from_csr(*nsw_links(space, rng, **self.options)),))
        if space.dense:
            points = _fit_for_float32(space.dense)
        graph = build(
            points,
            backend=self.backend,
            metric=self.metric,
            rng=rng,
            n_jobs=n_threads,
            **self.options,
        )
        if graph.layers is None:
            raise InputError(f"the {self.backend} backend built no links to walk")
        ids = graph.ids.of(slice(None)).astype(np.int32)
        return graph.layers if (ids == np.arange(len(ids))).all() else _by_id(graph.layers, ids)


def _by_id(layers: Layers, ids: Array) -> Layers:
    """Number the vertices by id: a threaded build fills its slots in any order."""
    slots, renumbered = np.argsort(ids), []
    for layer in layers.layers:
        offsets, entries = layer.to_csr()
        renumbered.append(Layer(len(ids), ids[entries], offsets[slots], np.diff(offsets)[slots]))
    return Layers(tuple(renumbered), None if layers.entry is None else int(ids[layers.entry]))


def _fit_for_float32(space: DenseSpace) -> Array:
    """Libraries work in float32, which loses a large offset and cannot square a large scale."""
    points, magnitude = space.points, space.magnitude()
    if points.dtype == np.float64 and space.metric in ("euclidean", "manhattan"):
        points = points - np.median(points[:101], axis=0)
    if magnitude and not 1e-12 < magnitude < 1e12:
        points = points.astype(np.float64) / magnitude
    return points
