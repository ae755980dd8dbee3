"""The class that a backend extends."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import Any, ClassVar, Self

import numpy as np

from .._core.oracle import Oracle
from .._core.typing import Array, Floats, Mask, Metric, Settings, Slots
from .._utils.files import write_npy
from .._utils.validation import as_count, as_number, is_sparse
from ..errors import InputError
from .edges import table_with_edges
from .ids import FORBIDDEN, IdMap, id_table
from .layers import Layers, layer_of


def comes_from(source: object, library: str) -> bool:
    """Tell whether an object's class, or a base of it, is a library's, without importing that."""
    return any(base.__module__.partition(".")[0] == library for base in type(source).__mro__)


@contextmanager
def temporarily(owner: object, name: str, value: object) -> Iterator[None]:
    """Set an attribute, and restore it afterwards. The caller holds a lock meanwhile."""
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


@dataclass(frozen=True)
class Setting:
    """A search setting and its limits. Larger values search harder, unless it has `choices`."""

    #: The least value that the library takes.
    lowest: float = 0
    #: The greatest value that it takes.
    highest: float = 2**31 - 1
    #: False if it takes fractions.
    integer: bool = True
    #: Beyond this, `tune` and `diagnose` do not try, since a scan would be as fast.
    ceiling: float = 4096
    #: True if the library raises any lower value to k.
    at_least_k: bool = False
    #: The value after every load, if the library does not save it.
    after_loading: float | None = None
    #: True if it is how many candidates the library takes for each of the k results.
    times_k: bool = False
    #: The values that it takes, if it is a word or a switch. `tune` tries each, unless it is set.
    choices: tuple[str | bool, ...] = ()

    def check(self, name: str, value: object) -> Any:
        """Return a value once it is known to be within the limits."""
        if self.choices:
            if isinstance(value, (str, bool, np.bool_)) and value in self.choices:
                return self.choices[self.choices.index(value)]
            raise InputError(f"{name} must be one of {self.choices}; got {value!r}")
        number = as_number(name, value, self.lowest, self.highest, ends="[]")
        return as_count(name, value, 0) if self.integer else number


class Adapter:
    """Translates one library's graph or index. It never changes the source.

    graphprop calls ``Adapter(source, metric, **options)``, where `metric` is the user's choice or
    None, and reads the attributes below. Arrays among them are indexed by slot.
    """

    #: The backend's name, as results and messages show it. Its entry point has the same.
    name: ClassVar[str] = "custom"
    #: The top-level module of the library that it needs, if any.
    library: ClassVar[str | None] = None
    #: False if `search` cannot keep to `allowed`.
    filters: ClassVar[bool] = True
    #: How the name of a file ends in which `save` writes a result of `with_rows`.
    rows_suffix: ClassVar[str] = ".npy"
    #: The settings that `search` takes; the first number is the one to raise for better recall.
    tunable: Mapping[str, Setting] = MappingProxyType({})

    #: The id of each slot. The only attribute that must be set, unless there are `blocks`.
    ids: IdMap
    #: False for deleted slots; None if there are none.
    live: Mask | None = None
    #: True if `blocks` and `search` keep to a filter of the source's own, such as a WHERE clause.
    has_own_filter: bool = False
    #: The stored vectors.
    points: Array | None = None
    #: Each slot's row of `points`, if that is not the slot itself.
    rows: Slots | None = None
    #: The metric that the source records.
    metric: Metric | None = None
    #: The metric under which `points` rank as the source ranks them, if that is another.
    points_metric: Metric | None = None
    #: Under cosine, the metric by which a search ranks `points` against a query of length 1, if it
    #: takes compressed points to have that length still.
    unit_metric: str | None = None
    #: The k that the source records, self not counted.
    k: int | None = None
    #: Stored neighbour lists. Without them, an index's neighbours are its search results.
    oracle: Oracle | None = None
    #: False if the source holds each edge once, for both of its ends.
    directed: bool = True
    #: The source's own value of each tunable setting.
    settings: Settings = MappingProxyType({})
    #: True if row i of the user's `points` belongs to slot i, rather than to id i.
    rows_follow_slots: bool = False
    #: True if `points` are rounded or compressed, not the vectors that were added.
    lossy: bool = False
    #: True if they are lossy only in being 16-bit floats. Other lossy vectors cannot pass a check.
    half_precision: bool = False
    #: Why there are no stored vectors, if the user might expect some.
    no_points_reason: str = ""
    #: Why the stored rows are not meant to be the nearest neighbours, if they are not.
    not_knn_reason: str = ""
    #: False if `metric` is only what the user said.
    records_metric: bool = True
    #: True if a stored point is searched as a new one would be, as in an index without links.
    treats_stored_as_new: bool = False
    #: How many inverted lists it has. Their centroids fit stored points better than new ones.
    n_lists: int = 0
    #: The name of the setting that says how many of those lists a search probes.
    lists_setting: str | None = None
    #: False if a flag or a wrapper makes `search` differ from the HNSW search of its `layers`.
    replayable: bool = True

    _arguments: tuple[tuple[Any, ...], dict[str, Any]]

    def __new__(cls, *arguments: Any, **options: Any) -> Self:
        """Remember the call for `reopen`, whoever makes it."""
        adapter = super().__new__(cls)
        adapter._arguments = arguments[1:], {n: v for n, v in options.items() if n != "source"}
        return adapter

    def __init__(self, source: Any, metric: Metric | None) -> None:
        self.source = source

    def reopen(self, source: Any) -> Self:
        """Return an adapter of a changed or relinked source, made with this one's arguments."""
        arguments, options = self._arguments
        return type(self)(source, *arguments, **options)

    @classmethod
    def accepts(cls, source: object) -> bool:
        """Tell whether this adapter wraps an object. Must not import the library."""
        return False

    @classmethod
    def accepts_file(cls, path: Path) -> bool:
        """Tell from a file's first bytes whether it is meant for this adapter."""
        return False

    @classmethod
    def build(
        cls, points: Array, metric: Metric, *, rng: np.random.Generator, n_threads: int
    ) -> Any:
        """Return a new source whose id i is row i. Further keywords are the user's options."""
        raise InputError(f"the {cls.name} backend cannot build a graph")

    def has_changed(self) -> bool:
        """Tell whether what was read from the source is out of date; it is then wrapped again.

        It is asked at the start of every call on a `Graph`. graphprop itself watches a file.
        """
        return False

    def current_settings(self) -> Settings:
        """Return `settings`. Override it if the user can change them on a live object."""
        return self.settings

    def for_batch(self, size: int) -> Self:
        """Return an adapter that answers any few queries as part of a batch of this size.

        Override it if the library's results depend on how many queries it gets at once.
        """
        return self

    def stored_points(self) -> Array | None:
        """Return `points`. Override it if reading them is costly: users may bring their own."""
        return self.points

    def blocks(self) -> Iterable[tuple[Iterable[Any], Any]]:
        """Yield (ids, vectors) for all rows, in any order, in place of setting `ids` and `points`.

        `as_graph` reads them once, and sets those two on its own shallow copy of the adapter.
        """
        raise NotImplementedError

    def column(self, name: str) -> Iterable[Any]:
        """Return each slot's value in a column, for `groups` or `partition`; None where missing."""
        raise InputError(
            f"this {self.name} source has no columns, so give the labels in place of {name!r}"
        )

    def slots_of(self, rows: Any, k: int) -> Slots:
        """Return what `search` must, given a row of ids, of any length, for each query.

        An unknown id is an error or, under a filter of the source's own, counts as leaked.
        """
        ids = id_table(rows, "the result of search(queries, k)")[:, :k]
        slots = self.ids.slots(ids, unknown=FORBIDDEN if self.has_own_filter else None)
        return np.pad(slots, ((0, 0), (0, k - slots.shape[1])), constant_values=-1)

    def check_setting(self, name: str, value: object) -> Any:
        """Return a setting's value, or raise `InputError` if `search` cannot take it."""
        if name not in self.tunable:
            offered = ", ".join(self.tunable) or "none"
            raise InputError(f"{self.name} has no search setting {name!r}; it has {offered}")
        return self.tunable[name].check(name, value)

    def code_for(self, settings: Settings) -> str | None:
        """Return a line of Python that applies one or more settings to a source called `index`."""
        return None

    @contextmanager
    def single_search(
        self, k: int, *, settings: Settings, allowed: Mask | None
    ) -> Iterator[Callable[[Array], object] | None]:
        """Yield a function that searches on one thread for a query of shape (1, dim), to be timed.

        By default it calls `search`. Override it if that adds much to the library's own call, and
        yield None if the library cannot be timed. What the function returns is not used.
        """
        yield lambda query: self.search(query, k, settings=settings, allowed=allowed, n_threads=1)

    def layers(self) -> Layers | None:
        """Return the links that a search walks, if any. By default, the stored neighbours."""
        if self.oracle is None:
            return None
        return Layers((layer_of(self.oracle),))

    def adjacent(self) -> Callable[[int], Iterable[int]] | None:
        """Return a function that lists a slot's neighbours in both directions, if that is cheap."""
        return None

    def list_sizes(self) -> Slots | None:
        """Return the length of each inverted list, if the slots run through the lists in turn."""
        return None

    def compress(self, vectors: Array) -> Array | None:
        """Return vectors as a lossy index would hold them if they were added, if it can tell."""
        return None

    def part_metrics(self) -> Mapping[str, str]:
        """Return the metric of each part that has its own, such as a quantiser, by its name."""
        return {}

    def with_rows(self, slots: Slots, distances: Floats) -> Any:
        """Return a copy of a source that has an `oracle`, with these neighbours instead.

        By default, an array of ids.
        """
        return self.ids.of(slots)

    def with_edges(self, starts: Slots, ends: Slots, lengths: Floats) -> Any:
        """Return a copy of a source that has an `oracle`, with these edges as well as its own.

        It may hold some of them already. By default, an array of ids padded with -1 or None.
        """
        assert self.oracle is not None
        if self.rows_suffix != Adapter.rows_suffix:
            raise InputError(
                f"the rows differ in length, and the {self.name} backend can only replace them: "
                "give k to say how many neighbours each should have"
            )
        table = table_with_edges(self.oracle, starts, ends)
        ids = self.ids.of(table)
        return np.where(
            table >= 0, ids, np.array(None if ids.dtype == object else -1).astype(ids.dtype)
        )

    def with_links(self, links: Array) -> Any:
        """Return a copy of the index with these bottom-layer links, padded with -1.

        It is called only for an index whose `layers` have a `beam_setting`.
        """
        raise InputError(f"the {self.name} backend cannot rewrite this index's links")

    def save(self, source: Any, path: Path) -> None:
        """Write a result of `with_rows` or `with_links` in the library's own format.

        By default it writes arrays and sparse matrices.
        """
        if is_sparse(source):
            from scipy.sparse import save_npz

            with path.open("wb") as file:
                save_npz(file, source)
        elif isinstance(source, np.ndarray):
            write_npy(path, source)
        else:
            raise InputError(f"the {self.name} backend cannot save an index")

    def side_files(self) -> Iterable[Path]:
        """List the other files that a saved source needs, so that no command writes over one."""
        return ()

    @classmethod
    def defines(cls, method: str) -> bool:
        """Tell whether this adapter overrides a method, which is how it offers a capability."""
        return any(method in vars(base) for base in cls.__mro__ if base is not Adapter)

    @classmethod
    def capabilities(cls) -> tuple[str, ...]:
        """Name what it can do for at least some of its sources."""
        searches = cls.defines("search")  # one that does not must store its neighbours
        offered = {
            "objects": cls.defines("accepts"),
            "files": cls.defines("accepts_file"),
            "build": cls.defines("build"),
            "search": searches,
            "filter": searches and cls.filters,
            "links": not searches or cls.defines("layers"),
            "repair": not searches or cls.defines("with_rows") or cls.defines("with_links"),
        }
        return tuple(name for name, is_offered in offered.items() if is_offered)

    @property
    def relinkable(self) -> bool:
        """Whether `with_links` is overridden."""
        return self.defines("with_links")

    @property
    def searchable(self) -> bool:
        """Whether `search` is overridden."""
        return self.defines("search")

    def search(
        self, queries: Array, k: int, *, settings: Settings, allowed: Mask | None, n_threads: int
    ) -> Slots:
        """Return the slots found for each query, nearest first, in k columns padded with -1.

        Several threads may call this at once, with different settings.

        Parameters
        ----------
        queries : array of shape (m, dim)
        k : int
        settings : mapping
            The values of the `tunable` settings. Leave the source's own as they were.
        allowed : bool array or None
            The slots that a filter admits. If the library has no filter, set `filters` to False.
        n_threads : int
        """
        raise NotImplementedError
