"""AnnData, as an object or an .h5ad file: the neighbour graph that scanpy stored in it."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from graphprop.adapter import (
    Adapter,
    Array,
    ArrayOracle,
    IdMap,
    InputError,
    Metric,
    Slots,
    as_count,
    comes_from,
    matrix_with_edges,
    require,
)

# A squared distance ranks neighbours as the plain one does.
METRICS = {
    **dict.fromkeys(("euclidean", "l2", "sqeuclidean"), "euclidean"),
    **dict.fromkeys(("manhattan", "l1", "cityblock"), "manhattan"),
    "cosine": "cosine",
}
MOST_VARIABLES_WITHOUT_PCA = 50  # scanpy's settings.N_PCS
EDGES_COMPARED = 256
DISTANCE_TOLERANCE = 1e-3


class AnndataAdapter(Adapter):
    name = library = "anndata"
    rows_suffix = ".npz"
    rows_follow_slots = True

    @classmethod
    def accepts(cls, source: object) -> bool:
        return comes_from(source, "anndata") and hasattr(source, "obsp")

    @classmethod
    def accepts_file(cls, path: Path) -> bool:
        return path.suffix.lower() == ".h5ad"

    def __init__(
        self,
        source: Any,
        metric: Metric | None,
        *,
        key: str = "neighbors",
        use_rep: str | None = None,
        n_pcs: int | None = None,
    ) -> None:
        self.source, self.key, self.use_rep, self.n_pcs = source, key, use_rep, n_pcs
        self.data = data = _read(source) if isinstance(source, Path) else source
        self.distances = _distances(data, key)
        self.oracle = ArrayOracle(self.distances.indices, self.distances.indptr)
        self.ids = IdMap(data.obs_names if data.obs_names.is_unique else int(data.n_obs))
        # Old files hold each parameter as an array of one.
        self.params = {
            name: value.item() if isinstance(value, np.ndarray) and value.size == 1 else value
            for name, value in data.uns.get(key, {}).get("params", {}).items()
            if value is not None
        }
        if "n_neighbors" in self.params:
            self.k = as_count("n_neighbors", self.params["n_neighbors"], 2) - 1  # it counts self
        else:
            self._say_missing("n_neighbors", "k is the length of the stored rows")
        self.recorded_metric = self.params.get("metric", metric or "euclidean")
        if "metric" not in self.params and metric is None:
            self._say_missing("metric", "it is taken as euclidean")
        self.metric = METRICS.get(self.recorded_metric)
        if self.metric is None and metric is None:
            raise InputError(
                f"the neighbours were found by {self.recorded_metric!r}, which graphprop lacks: "
                "pass it as metric, a function of two vectors"
            )

    def stored_points(self) -> Any:
        """Choose as scanpy's `neighbors` does."""
        data, n_pcs = self.data, self.params.get("n_pcs") if self.n_pcs is None else self.n_pcs
        name = self.use_rep or self.params.get("use_rep")
        if name is None:
            name = "X" if n_pcs == 0 or data.n_vars <= MOST_VARIABLES_WITHOUT_PCA else "X_pca"
        if name == "X" and data.X is not None:
            return data.X.to_memory() if hasattr(data.X, "to_memory") else data.X
        if not isinstance(name, str) or name not in data.obsm:
            raise InputError(
                f"the neighbours were found in {name!r}, which is gone: "
                f"pass use_rep (--use-rep), one of {['X', *data.obsm]}, or points"
            )
        points = data.obsm[name]
        points = points.to_numpy() if hasattr(points, "to_numpy") else points
        if n_pcs is None and isinstance(points, np.ndarray) and self.use_rep is None:
            n_pcs = self._components_used(points, name)
        if n_pcs is not None and as_count("n_pcs", n_pcs) > points.shape[1]:
            raise InputError(f"n_pcs is {n_pcs}, but {name!r} has {points.shape[1]} components")
        return points[:, :n_pcs]

    def with_rows(self, slots: Slots, distances: Array) -> Any:
        """Return a matrix of distances, as `obsp` holds them."""
        values = distances**2 if self.recorded_metric == "sqeuclidean" else distances
        offsets = np.arange(len(slots) + 1) * slots.shape[1]
        rows = values.ravel().astype(self.distances.dtype), slots.ravel(), offsets
        return type(self.distances)(rows, self.distances.shape)

    def with_edges(self, starts: Slots, ends: Slots, lengths: Array) -> Any:
        return matrix_with_edges(self.distances, starts, ends, lengths)

    def _components_used(self, points: Array, name: str) -> int | None:
        """No n_pcs should mean all, but old files leave it out. The stored distances tell."""
        edges = np.flatnonzero(self.distances.data > 0)
        edges = edges[:: len(edges) // EDGES_COMPARED + 1]
        if not len(edges) or self.metric is None:
            return None
        rows = np.searchsorted(self.distances.indptr, edges, "right") - 1
        starts, ends = (points[at].astype(float) for at in (rows, self.distances.indices[edges]))
        measured = _by_component_count(starts, ends, self.recorded_metric)
        errors = np.median(np.abs(measured / self.distances.data[edges, None] - 1), axis=0)
        count = len(errors) - int(errors[::-1].argmin())
        if not errors[count - 1] <= DISTANCE_TOLERANCE:
            raise InputError(
                f"uns[{self.key!r}] records no n_pcs, and no number of components of {name!r} "
                f"gives the stored distances under {self.recorded_metric!r}: pass the use_rep "
                "(--use-rep), n_pcs (--n-pcs) and metric with which the neighbours were found"
            )
        if count < len(errors):
            found = f"the first {count} of the {len(errors)} components of {name!r}"
            self._say_missing("n_pcs", f"using {found}, which give the stored distances")
        return count

    def _say_missing(self, parameter: str, outcome: str) -> None:
        warnings.warn(f"uns[{self.key!r}] records no {parameter}: {outcome}", stacklevel=2)


def _read(path: Path) -> Any:
    anndata = require("anndata")
    try:
        with warnings.catch_warnings(action="ignore"):  # about old layouts, which it converts
            return anndata.read_h5ad(path, backed="r")
    except Exception as error:
        raise InputError(f"{path} cannot be read as .h5ad: {error}") from error


def _distances(data: Any, key: str) -> Any:
    default = "distances" if key == "neighbors" else f"{key}_distances"
    name = data.uns.get(key, {}).get("distances_key", default)
    if name not in data.obsp:
        others = [k for k, v in data.uns.items() if hasattr(v, "keys") and "distances_key" in v]
        advice = f"pick one of {others} with key (--key)" if others else "run scanpy.pp.neighbors"
        raise InputError(f"this AnnData has no neighbour graph in obsp[{name!r}]: {advice}")
    if not hasattr(data.obsp[name], "tocsr"):
        raise InputError(f"obsp[{name!r}] is dense, as with knn=False, so it is no k-NN graph")
    return data.obsp[name].tocsr()


def _by_component_count(starts: Array, ends: Array, metric: str) -> Array:
    """Return each pair's distance on the first 1, 2, ... components."""
    if METRICS[metric] == "manhattan":
        return np.cumsum(np.abs(starts - ends), axis=1)
    if metric == "cosine":
        norms = np.sqrt(np.cumsum(starts**2, axis=1) * np.cumsum(ends**2, axis=1))
        return np.asarray(1 - np.cumsum(starts * ends, axis=1) / np.where(norms > 0, norms, 1))
    squares = np.cumsum((starts - ends) ** 2, axis=1)
    return squares if metric == "sqeuclidean" else np.sqrt(squares)
