"""`as_graph` and `build`: from what the user has to a `Graph`."""

import inspect
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from .. import formats
from .._core.points.space import Space
from .._core.typing import Array, Metric, Seed, Settings
from .._utils.validation import as_points, column_names, is_sparse, require_finite, thread_count
from ..adapter import Adapter, IdMap, Oracle
from ..adapter.ids import id_array
from ..errors import InputError, InputTypeError
from ..formats.networks import UNORDERED, in_order_of_rows
from ..formats.paths import existing_file
from . import registry
from .graph import Graph
from .metrics import check_metric
from .origin import Origin, require_whole_mappings, stamps
from .points import Points, differs_from_copy, hold_points
from .rows import read_row_ids, rows_of_slots
from .sources import IdArray, SearchCallable, SparseRows, StoredRows
from .spaces import IdDistanceSpace, make_space
from .streams import is_stream, read_stream, with_blocks_read

#: A `Graph`, or anything that `as_graph` takes without options.
GraphLike: TypeAlias = Any
#: The name of an installed backend, or an adapter class.
Backend: TypeAlias = str | type[Adapter]


def as_graph(
    source: Any,
    points: Any = None,
    *,
    metric: Metric | None = None,
    ids: Iterable[Any] | Mapping[Any, int] | None = None,
    settings: Settings | None = None,
    allowed: Iterable[Any] | None = None,
    partition: Any = None,
    backend: Backend | None = None,
    distance: Callable[[Any, Any], float] | None = None,
    points_key: str | None = None,
    **options: Any,
) -> Graph:
    """Wrap a graph or index, without changing it.

    Parameters
    ----------
    source : object
        An index, an (n, k) array of ids, a sparse matrix, a networkx graph, an AnnData,
        a path, a callable ``search(queries, k, **settings) -> ids``, or an `Adapter`.
    points : array, sparse matrix, Dask array, mapping, iterable or path, optional
        The vectors, which override any that the source stores. Row i belongs to id i (for
        networkx, to ``list(G)[i]``). With ``metric="precomputed"``, a square distance matrix.
        An iterable yields ``(ids, vectors)`` blocks, and is read once, into a temporary file.
    metric : str or callable, optional
        "euclidean", "cosine", "inner_product", "manhattan", "precomputed", or a function of two
        vectors. By default the source's own; Euclidean for arrays, sparse matrices and networkx.
    ids : sequence or mapping, optional
        The id of each row of `points`, or a mapping from id to row.
    settings : mapping, optional
        Search settings such as ``{"ef": 50}``. By default the source's own.
    allowed : iterable, optional
        The ids that a filter admits. It restricts both the search and the ground truth.
    partition : sequence, mapping or str, optional
        A label for each point, such as its tenant: in the order of `points`, by id, or as the name
        of one of the source's columns. Each search and its ground truth then keep to one label.
        A callable is called as ``search(queries, k, partition=label)``.
    backend : str or type, optional
        The name or class of the adapter to use, if not the one that recognises the source.
    distance : callable, optional
        A function of two ids, in place of `points` and `metric`.
    points_key : str, optional
        The array or columns to read, if `points` is a file that holds several.
    **options
        ``key``, which does the same for a `source` file, and options of the backend, such as
        networkx's ``attribute``.

    Returns
    -------
    Graph
        A view of the source. If that changes, each later call measures it as it then is.
    """
    if isinstance(source, Graph):
        fixed = (points, metric, ids, allowed, partition, backend, distance, points_key)
        if options or any(value is not None for value in fixed):
            raise InputError("a Graph takes only new settings; wrap its `.source` to change more")
        source.refresh()
        return source.with_settings(**settings) if settings else source
    if metric is not None:
        check_metric(metric)
    if distance is not None and not (callable(distance) and points is None and metric is None):
        raise InputError("distance must be a function of two ids, given without points or metric")
    ids, allowed, partition = (
        list(one) if isinstance(one, Iterator) else one for one in (ids, allowed, partition)
    )
    arguments = (metric, ids, allowed, backend, distance, points_key, options)
    return _wrap(source, points, partition, *arguments).with_settings(**settings or {})


def _wrap(source: Any, points: Any, partition: Any, *arguments: Any) -> Graph:
    """Make a graph that knows what it was made from."""
    files = stamps([source.source if isinstance(source, Adapter) else source, points])
    require_whole_mappings(source, points)
    graph, held = _read(source, points, *arguments)
    if partition is not None:
        graph = graph.partitioned(partition)
    if isinstance(graph.source, Path):
        files |= stamps(graph.about.side_files())
    if isinstance(points, Iterator) and graph.row_ids and not graph.is_index:
        # It cannot be read again. A changed index is refused instead, as its vectors may be new.
        points = [(graph.row_ids.of(slice(None)), held)]
    again = (
        Path(x).absolute() if isinstance(x, (str, os.PathLike)) else x for x in (source, points)
    )
    changed = partial(differs_from_copy, points, held)
    graph.origin = Origin(
        files, (source, points), changed, partial(_wrap_again, *again, partition, *arguments)
    )
    return graph


def _wrap_again(source: Any, *arguments: Any) -> Graph:
    reopened = source.reopen(source.source) if isinstance(source, Adapter) else source
    return _wrap(reopened, *arguments)


def _read(
    source: Any,
    points: Any,
    metric: Metric | None,
    ids: Any,
    allowed: Any,
    backend: Backend | None,
    distance: Callable[[Any, Any], float] | None,
    points_key: str | None,
    options: dict[str, Any],
) -> tuple[Graph, Points | None]:
    """Return the graph, and the user's points as it holds them."""
    if isinstance(points, (str, os.PathLike)):
        metric = metric or formats.recorded_metric(points)
        points = formats.read_vectors(points, points_key, option="points_key (--points-key)")
    elif points_key is not None:
        raise InputError("points_key (--points-key) needs `points` to be a file")
    columns = column_names(points)
    streamed = is_stream(points)
    points, row_ids = _read_points(points, ids)
    adapter = open_adapter(source, points, metric, row_ids, backend, dict(options))
    if (
        streamed
        and isinstance(adapter, StoredRows)
        and not np.array_equal(adapter.ids.of(slice(None)), np.arange(adapter.ids.size))
    ):
        raise InputError(
            "the rows of this graph have no ids, so the blocks must hold the ids 0 to n - 1 in "
            "order; otherwise pass the points as an array, with `ids`"
        )
    own_metric = adapter.points_metric if points is None else None
    metric = distance or metric or own_metric or adapter.metric
    if metric is None:
        raise InputError(f"this {adapter.name} records no metric that graphprop knows: pass metric")
    space: Space | None = None
    if distance is not None:
        space = IdDistanceSpace(adapter.ids, distance)
    elif points is not None:
        stored = adapter.points
        if stored is not None and adapter.searchable and stored.shape[1] != points.shape[1]:
            raise InputError(
                f"points have {points.shape[1]} columns, but the index has {stored.shape[1]}"
            )
        space = make_space(points, metric, rows_of_slots(adapter, row_ids, len(points), "points"))
    elif (stored := adapter.stored_points()) is not None:
        space = make_space(hold_points(stored), metric, adapter.rows)
    if adapter.oracle is None and space is not None and not space.dim:
        raise InputError("an index is searched with vectors, so it needs points and a metric")
    admitted = None if allowed is None else _admitted(adapter.ids, allowed)
    return Graph(adapter, space, metric, admitted, row_ids, columns), points


def build(
    points: Any,
    *,
    backend: Backend = "hnswlib",
    metric: Metric = "euclidean",
    rng: Seed = None,
    n_jobs: int | None = None,
    **options: Any,
) -> Graph:
    """Build a graph whose id i is row i of `points`. The library's object is its ``.source``.

    Parameters
    ----------
    points : array of shape (n, dim)
        The vectors.
    backend : str or type
        "hnswlib", "faiss", "usearch", "nmslib", "pynndescent", "nsw", or a plugin's name or class.
    metric : str or callable
        As in `as_graph`, if the backend has it.
    rng : int or numpy.random.Generator, optional
        Seeds the build. One on several threads need not repeat.
    n_jobs : int, optional
        Threads; by default every core.
    **options
        Those of the backend, such as hnswlib's ``M``, ``ef_construction`` and ``ef``.

    Returns
    -------
    Graph
    """
    adapter = registry.by_name(backend)
    check_options(adapter.build, options, adapter.name)
    points = require_finite(as_points(points), "points")
    source = adapter.build(
        points,
        check_metric(metric),
        rng=np.random.default_rng(rng),
        n_threads=thread_count(n_jobs),
        **options,
    )
    return as_graph(source, points, metric=metric, backend=backend)


def _read_points(points: Any, ids: Any) -> tuple[Points | None, IdMap | None]:
    """Return the checked points, and the id of each of their rows if the user named them."""
    is_mapping = isinstance(points, Mapping) and not is_sparse(points)  # a DOK matrix is a dict
    if is_mapping or is_stream(points):
        if ids is not None:
            raise InputError("a mapping or blocks of points bring their own ids; leave out `ids`")
        if not is_mapping:
            return read_stream(points)
        points, ids = list(points.values()), list(points)
    points = None if points is None else hold_points(points)
    return points, None if ids is None else read_row_ids(ids)


def open_adapter(
    source: Any,
    points: Points | None,
    metric: Metric | None,
    row_ids: IdMap | None,
    backend: Backend | None,
    options: dict[str, Any],
) -> Adapter:
    """Return the adapter that reads a source."""
    if isinstance(source, Adapter):
        if backend is not None or options:
            raise InputError("an adapter takes no backend or options; give them to its constructor")
        return with_blocks_read(source)
    if isinstance(source, type) and issubclass(source, Adapter):
        raise InputTypeError(
            f"pass what {source.__name__} reads as the source, and it as `backend`"
        )
    kind = None if backend is None else registry.by_name(backend)
    # A class that is named outright need not recognise its sources, and a string may be a URL.
    taken = kind is not None and (
        kind.accepts(source)
        or not (isinstance(backend, str) or kind.defines("accepts") or kind.defines("accepts_file"))
    )
    if isinstance(source, (str, os.PathLike)) and not taken:
        if backend in (None, "anndata") and formats.holds_anndata(source, options.get("key")):
            source, kind = Path(source), registry.by_name("anndata")
        elif backend in (None, "networkx") and formats.is_data_file(source):
            source = _read_graph(source, options.pop("key", None), points, row_ids)
        else:
            source = existing_file(source)
    if kind is None:
        if (plain := _plain_adapter(source, points, row_ids)) is not None:
            check_options(None, options, plain.name)
            return plain
        kind = (registry.for_file if isinstance(source, Path) else registry.for_object)(source)
    elif not (taken or isinstance(source, Path) or kind.accepts(source)):
        raise InputTypeError(f"the {kind.name} backend cannot read a {type(source).__name__}")
    if row_ids is not None and points is None:
        raise InputError(f"{kind.name} has its own ids; `ids` only names the rows of `points`")
    check_options(kind, options, kind.name)
    return with_blocks_read(kind(source, metric, **options))


def _read_graph(
    path: str | os.PathLike[str], key: str | None, points: Points | None, row_ids: IdMap | None
) -> Any:
    graph = formats.read_neighbors(path, key, option="key (--key)")
    if points is None or row_ids is not None or UNORDERED not in getattr(graph, "graph", ()):
        return graph
    if (ordered := in_order_of_rows(graph, len(points))) is None:
        raise InputError(
            f"{path} names nodes such as {list(graph)[-1]!r} rather than rows of the "
            f"{len(points):,} points: number them from 0, or give as_graph `ids`, the node of "
            "each row"
        )
    return ordered


def _plain_adapter(source: Any, points: Points | None, row_ids: IdMap | None) -> Adapter | None:
    if isinstance(source, Oracle):
        return StoredRows(source, source, row_ids)
    if is_sparse(source):
        return SparseRows(source, row_ids)
    if isinstance(source, (list, tuple)) or hasattr(source, "__array__"):
        return IdArray(source, row_ids)
    if callable(source):
        if points is None:
            raise InputError("a search callable needs `points`, the vectors that it searches")
        return SearchCallable(source, row_ids or IdMap(len(points)))
    return None


def check_options(function: Any, options: dict[str, Any], backend: str) -> None:
    if not options:
        return
    parameters = inspect.signature(function).parameters.values() if function else ()
    known = [p.name for p in parameters if p.kind is p.KEYWORD_ONLY and p.default is not p.empty]
    for name in options.keys() - set(known):
        offered = ", ".join(known) or "none"
        raise InputTypeError(f"unknown option {name!r}; those of {backend} are: {offered}")


def _admitted(ids: IdMap, allowed: Iterable[Any]) -> Array:
    if getattr(allowed, "dtype", None) == np.bool_:
        raise InputTypeError("allowed must list ids, not a mask; try np.flatnonzero(mask)")
    slots = ids.find(id_array(allowed))
    admitted = np.zeros(ids.size, bool)
    admitted[slots[slots >= 0]] = True  # a filter may name ids that the index lacks
    return admitted
