"""AnnData, live or saved as HDF5 or Zarr: the neighbour graph that scanpy stored in it."""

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
)

from . import anndata_files
from .anndata_distances import MEASURES, EdgeSample

# scikit-learn's names for each way to measure a distance.
ALIASES = {"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan"}
MOST_VARIABLES_WITHOUT_PCA = 50  # scanpy's settings.N_PCS
BATCH_BALANCED = (
    "this is a batch-balanced graph from bbknn. Its rows hold each cell's nearest in every batch, "
    "not its nearest overall, so it can be neither judged nor mended as a k-NN graph"
)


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
        self.data = data = anndata_files.read(source) if isinstance(source, Path) else source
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
        if "bbknn" in self.params:
            self.not_knn_reason = BATCH_BALANCED
        self.given_metric = metric
        recorded = self.params.get("metric", metric or "euclidean")
        self.recorded_metric = ALIASES.get(recorded, recorded)
        if "metric" not in self.params and metric is None:
            self._say_missing("metric", "it is taken as euclidean")
        if self.recorded_metric in MEASURES:
            self.metric = _unsquared(self.recorded_metric)
        elif metric is None:
            raise InputError(
                self.not_knn_reason
                or f"the neighbours were found by {recorded!r}, which graphprop lacks: "
                "pass it as metric, a function of two vectors"
            )

    def has_changed(self) -> bool:
        """Any part of a live object may have been replaced, and reading it again copies little."""
        return not isinstance(self.source, Path)

    def column(self, name: str) -> Any:
        if name not in self.data.obs:
            raise InputError(f"obs has no column {name!r}; it has {list(self.data.obs)}")
        return self.data.obs[name]

    def stored_points(self) -> Any:
        """Return the representation that gives the stored distances, unless the user chose one."""
        names = self._representations()
        first = self._representation(names[0])

        def as_recorded() -> Any:
            return _leading(first, self._count(names[0], first), names[0])

        if self.not_knn_reason or self.recorded_metric not in MEASURES:
            return as_recorded()
        # The user's metric may replace a wrong record, or ask how the graph does under another.
        measures = [one for one in (self.recorded_metric, self.given_metric) if one in MEASURES]
        if (self.use_rep, self.n_pcs) != (None, None):
            sample = EdgeSample(self.distances, points := as_recorded())
            if not any(sample.fitting_count(one, points.shape[1], only=True) for one in measures):
                warnings.warn("the chosen points do not give the stored distances", stacklevel=2)
            return points
        advice = (
            "pass the use_rep (--use-rep), n_pcs (--n-pcs) and metric with which the neighbours "
            "were found, or the points"
        )
        for name in names:
            points = first if name == names[0] else self._representation(name)
            sample, expected = EdgeSample(self.distances, points), self._count(name, points)
            for measure in dict.fromkeys([*measures, *MEASURES]):
                count = sample.fitting_count(measure, expected, only=name == "X")
                if count and _unsquared(measure) in map(_unsquared, measures):
                    self.recorded_metric = measure
                    if count != expected:
                        self._say_count(name, count, points.shape[1])
                    return _leading(points, count, name)
                if count:
                    advice = (
                        f"they fit {measure!r}, so pass metric={_unsquared(measure)!r} (--metric)"
                    )
        points = as_recorded()  # if it lacks components, that is the plainer reason
        if callable(self.given_metric):
            return points
        raise InputError(
            f"no number of components of {' or '.join(map(repr, names))} gives the stored "
            f"distances under {measures[0]!r}: {advice}"
        )

    def _representations(self) -> list[str]:
        """Return scanpy's choice, then the one that it may have made before genes were dropped."""
        if (name := self.use_rep or self.params.get("use_rep")) is not None:
            return [name]
        few = self.data.n_vars <= MOST_VARIABLES_WITHOUT_PCA and self.n_pcs is None
        names = ["X", "X_pca"] if few or self._n_pcs == 0 else ["X_pca", "X"]
        return [name for name in names if self._has(name)] or names[:1]

    @property
    def _n_pcs(self) -> Any:
        return self.params.get("n_pcs") if self.n_pcs is None else self.n_pcs

    def _count(self, name: str, points: Any) -> int:
        """Return how many of a representation's columns are said to have been used."""
        whole = name == "X" or not self._n_pcs
        return int(points.shape[1]) if whole else as_count("n_pcs", self._n_pcs)

    def _has(self, name: str) -> bool:
        return anndata_files.has_x(self.source) if name == "X" else name in self.data.obsm

    def _representation(self, name: str) -> Any:
        if not (isinstance(name, str) and self._has(name)):
            raise InputError(
                f"the neighbours were found in {name!r}, which is gone: "
                f"pass use_rep (--use-rep), one of {['X', *self.data.obsm]}, or points"
            )
        points = anndata_files.read_x(self.source) if name == "X" else self.data.obsm[name]
        return points.to_numpy() if hasattr(points, "to_numpy") else points

    def _say_count(self, name: str, count: int, width: int) -> None:
        found = f"the first {count} of the {width} components of {name!r}"
        self._say_missing(
            "fitting n_pcs" if self._n_pcs else "n_pcs",
            f"using {found}, which give the stored distances",
        )

    def with_rows(self, slots: Slots, distances: Array) -> Any:
        """Return a matrix of distances, as `obsp` holds them."""
        values = distances**2 if self.recorded_metric == "sqeuclidean" else distances
        offsets = np.arange(len(slots) + 1) * slots.shape[1]
        rows = values.ravel().astype(self.distances.dtype), slots.ravel(), offsets
        return type(self.distances)(rows, self.distances.shape)

    def with_edges(self, starts: Slots, ends: Slots, lengths: Array) -> Any:
        return matrix_with_edges(self.distances, starts, ends, lengths)

    def _say_missing(self, parameter: str, outcome: str) -> None:
        warnings.warn(f"uns[{self.key!r}] records no {parameter}: {outcome}", stacklevel=2)


def _unsquared(measure: Any) -> str:
    """A squared distance ranks neighbours as the plain one does."""
    return str(measure).removeprefix("sq")


def _leading(points: Any, count: int, name: str) -> Any:
    if count > points.shape[1]:
        raise InputError(f"n_pcs is {count}, but {name!r} has {points.shape[1]} components")
    return points if count == points.shape[1] else points[:, :count]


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
