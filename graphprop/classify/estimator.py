"""`CutClassifier`, the scikit-learn estimator."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from .._core.typing import Array, Metric
from .._utils.validation import column_names, is_dask, require_same_order
from ..errors import InputError
from ..graph import GraphLike, as_graph
from . import saving
from .cut import Cut, QueryPath, describe_path, find_cut, live_steps
from .distribute import map_over_chunks
from .fitted import QUERY_TYPES, Fitted, request_of
from .fitting import Fitter
from .model import Request
from .plot import plot_cut


class CutClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A nearest-neighbour classifier that walks a proximity graph.

    Parameters
    ----------
    n_neighbors : int, default=1
        How many neighbours vote.
    strategy : {"adaptive", "exact", "nsw", "hnsw"}, default="adaptive"
        "adaptive" walks on compact codes, stops once the neighbourhood agrees, and measures
        exactly only where classes meet. It searches harder, or exactly, for a query that is far
        from the training data. On small data or in few dimensions, it is "exact".
        "exact" builds no graph, and suits queries too few to repay one, as in cross-validation.
        "nsw" walks greedily from random vertices, and "hnsw" down from the entry point.
    effort : float, default=1.0
        Multiplies the beam: more agrees better with exact k-NN, less is faster. At 1, the
        adaptive beam is the one that `fit` found enough, and the other walks are greedy.
    weights : {"uniform", "distance"}, default="uniform"
        Whether votes are equal, or weighted by the inverse of the distance.
    metric : str or callable, default="euclidean"
        "euclidean", "cosine", "inner_product", "manhattan", "precomputed", a function of two
        vectors, or "hvdm" for mixed columns with missing values.
    backend : str, default="auto"
        What builds the graph: "hnswlib", "pynndescent", "nsw" or a plugin. "auto" is hnswlib
        if it has the metric, and otherwise "nsw".
    n_walks : int, default=1
        With "nsw", how many walks vote.
    stop_layer : int, default=0
        With "hnsw", the layer on which the descent ends; 0 is the bottom.
    n_jobs : int, optional
        Threads; by default every core. A graph built on several need not repeat.
    random_state : int or RandomState, optional
        Seeds the build and the starts of the walks.
    build_options : dict, optional
        Options of the backend's build, such as ``{"M": 32}``.
    categorical_features : mask, or list of column numbers or names, optional
        With "hvdm". By default a DataFrame's non-numeric columns, or those that hold text.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        The labels seen in `fit`, sorted.
    algorithm_ : str
        How neighbours are found: "coded_walk", "walk" (on exact distances), "kd_tree", "scan",
        "nsw", "hnsw" or "precomputed".
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : array of str
        Only if `X` had column names.

    Notes
    -----
    `n_neighbors`, `effort`, `weights`, `n_walks`, `stop_layer` and `n_jobs` may be changed
    without fitting again.
    """

    def __init__(
        self,
        n_neighbors: int = 1,
        *,
        strategy: str = "adaptive",
        effort: float = 1.0,
        weights: str = "uniform",
        metric: Metric = "euclidean",
        backend: str = "auto",
        n_walks: int = 1,
        stop_layer: int = 0,
        n_jobs: int | None = None,
        random_state: Any = None,
        build_options: Mapping[str, Any] | None = None,
        categorical_features: Any = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.strategy = strategy
        self.effort = effort
        self.weights = weights
        self.metric = metric
        self.backend = backend
        self.n_walks = n_walks
        self.stop_layer = stop_layer
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.build_options = build_options
        self.categorical_features = categorical_features

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        mixed = self.metric == "hvdm"
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.input_tags.string = mixed
        tags.input_tags.pairwise = self.metric == "precomputed"
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    @property
    def algorithm_(self) -> str:
        """How the fitted classifier finds neighbours."""
        check_is_fitted(self)
        return self._fitted.model.algorithm

    def fit(self, X: Any, y: Any) -> Self:
        """Build the graph, and choose what the strategy leaves open.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Dense training points; with "precomputed", their square distance matrix.
        y : array-like of shape (n_samples,)
            One label a row.

        Returns
        -------
        CutClassifier
            This classifier.
        """
        self.__dict__.pop("_fitted", None)  # a fit that fails leaves no mixture of old and new
        fitter, mixed = self._fitter(), self.metric == "hvdm"
        checks = {"dtype": None if mixed else "numeric", "ensure_all_finite": not mixed}
        table, y = validate_data(self, _as_objects(X) if mixed else X, y, **checks)
        names = getattr(self, "feature_names_in_", None)
        return self._keep(fitter.to_points(X, table, y, column_names(X), names))

    @classmethod
    def from_graph(
        cls,
        graph: GraphLike,
        y: Any,
        *,
        ids: Iterable[Any] | Mapping[Any, int] | None = None,
        **params: Any,
    ) -> Self:
        """Make a fitted classifier from an existing graph or index, without rebuilding it.

        Deleted points are walked through but never vote. The metric is the graph's.

        Parameters
        ----------
        graph : Graph or object
            Anything that `as_graph` takes without options, with dense points and links to walk.
        y : array-like or mapping
            Row i belongs to id i (for networkx, to ``list(G)[i]``), or a mapping from id to label.
        ids : sequence or mapping, optional
            The id of each row of `y`. By default those given to `as_graph`, if any.
        **params
            The constructor's parameters, except `metric`.

        Returns
        -------
        CutClassifier
        """
        graph = as_graph(graph)
        graph.refuse_partition("CutClassifier")
        if params.setdefault("metric", graph.metric) != graph.metric:
            raise InputError("from_graph inherits the graph's metric; give another to as_graph")
        self = cls(**params)
        if isinstance(y, Mapping):
            y, ids = list(y.values()), list(y)
        return self._keep(self._fitter().to_graph(graph, column_or_1d(y, warn=True), ids))

    def predict(self, X: Any) -> Array:
        """Return each row's class, lazily for a Dask array. Safe to call from several threads.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
            The queries; with "precomputed", their distances to the training rows.

        Returns
        -------
        array of shape (n_queries,)
        """
        return self._vote(X, False)

    def predict_proba(self, X: Any) -> Array:
        """Return each class's share of the vote, in the order of `classes_`.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
            The queries; with "precomputed", their distances to the training rows.

        Returns
        -------
        array of shape (n_queries, n_classes)
        """
        return self._vote(X, True)

    def cut(self) -> Cut:
        """Return the edges of the classifier's graph that join different classes.

        Returns
        -------
        Cut
        """
        check_is_fitted(self)
        fitted = self._fitted
        return find_cut(fitted.model.links(), fitted.ballot.labels, self.classes_, fitted.row_ids())

    def path(self, query: Any) -> QueryPath:
        """Return one query's walk (the first, if several vote) and where it crosses the cut.

        Parameters
        ----------
        query : array-like of shape (n_features,)

        Returns
        -------
        QueryPath
        """
        encoded, fitted = self._one_query(query), self._fitted
        links = fitted.model.links()
        rows = links.rows[live_steps(fitted.model.trail(encoded, self._request()), links)]
        return describe_path(rows, fitted.ballot.labels, self.classes_, fitted.row_ids())

    def plot(self, query: Any = None, *, ax: Any = None) -> Any:
        """Draw the graph, the cut and a query's path for 2-D data; return the matplotlib axes.

        Parameters
        ----------
        query : array-like of shape (2,), optional
            The query whose path to draw.
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default a new figure.
        """
        check_is_fitted(self)
        links, steps = self._fitted.model.links(), []
        if query is not None:
            query = self._one_query(query)
            steps = live_steps(self._fitted.model.trail(query, self._request()), links)
        return plot_cut(links, self._fitted.ballot.labels, self.classes_, query, steps, ax)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted classifier to one file, atomically and without pickle."""
        check_is_fitted(self)
        saving.save(path, self.get_params(deep=False), self._fitted)

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], *, mmap: bool = False, metric: Metric | None = None
    ) -> Self:
        """Read a saved classifier.

        Parameters
        ----------
        path : str or path-like
            A file that `save` wrote.
        mmap : bool
            Leave the points on disk until a query needs them. Their checksum is then not verified.
        metric : callable, optional
            A callable metric is not stored, so it must be given again.

        Returns
        -------
        CutClassifier
        """
        params, fitted = saving.load(path, mmap, metric)
        return cls(**params)._keep(fitted)

    def _fitter(self) -> Fitter:
        seed = self.random_state
        if not isinstance(seed, (int, np.integer, np.random.Generator)):
            seed = check_random_state(seed).randint(2**31)
        return Fitter(vars(self), np.random.default_rng(seed), check_classification_targets)

    def _keep(self, fitted: Fitted) -> Self:
        self._fitted: Fitted = fitted
        self.classes_, self.n_features_in_ = fitted.classes, fitted.n_features
        if fitted.feature_names is not None:
            self.feature_names_in_ = fitted.feature_names
        return self

    def _request(self) -> Request:
        return request_of(vars(self), self._fitted.metric)

    def _queries(self, X: Any) -> Array:
        check_is_fitted(self)
        mixed = self._fitted.hvdm is not None
        checks = {"dtype": None if mixed else "numeric", "ensure_all_finite": False}
        table = validate_data(self, _as_objects(X) if mixed else X, reset=False, **checks)
        require_same_order(self._fitted.columns, X)
        return self._fitted.queries(table)

    def _one_query(self, query: Any) -> Array:
        queries = self._queries(query if np.ndim(query) == 2 else [query])
        if len(queries) != 1:
            raise InputError(f"give one query, not {len(queries)}")
        return queries

    def _vote(self, X: Any, shares: bool) -> Array:
        params = vars(self)
        fitted: Fitted | None = params.get("_fitted")
        if (  # scikit-learn's checks would take several times as long as the walk
            fitted is not None
            and type(X) is np.ndarray
            and X.ndim == 2
            and X.dtype in QUERY_TYPES
            and X.shape[1] == fitted.n_features
            and X.flags.c_contiguous
            and X.flags.aligned
            and X.size
            and fitted.feature_names is None
            and fitted.hvdm is None
        ):
            return fitted.vote(X, request_of(params, fitted.metric), shares)
        if is_dask(X):
            check_is_fitted(self)
            lazy: Array = map_over_chunks(self._fitted, X, self._request(), shares)
            return lazy
        queries = self._queries(X)
        return self._fitted.vote(queries, self._request(), shares)


def _as_objects(X: Any) -> Any:
    """Keep numbers beside text from being turned into text."""
    if hasattr(X, "dtypes"):
        return X.astype(object)
    return np.array(X, object) if isinstance(X, (list, tuple)) else X
