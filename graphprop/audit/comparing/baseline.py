"""A run's queries and scores, kept in a file for a later comparison."""

import json
import os
from dataclasses import asdict, dataclass, field
from types import SimpleNamespace
from typing import Any, Self, get_type_hints

import numpy as np

from ..._core.typing import Array, Floats, Mask, Seed, Slots
from ..._utils.files import atomic_path
from ..._utils.validation import as_count, is_sparse
from ...errors import InputError
from ...formats.paths import existing_file
from ...graph import GraphLike, as_graph
from ...graph.labels import Labels
from ...graph.points import as_queries
from ...results import plain
from ..result import NEEDS_POINTS, SAMPLED
from .run import LEAKED, Run, Setup, portable, source_for

FORMAT, VERSION = "graphprop-baseline", 1
# A saved run cannot sample further. Two builds of one index can differ by 0.13 a query, and it
# takes about this many queries to show that their means are within 0.005.
SAVED_SAMPLES = 10_000
SPARSE_PARTS = ("data", "indices", "indptr")


@dataclass(frozen=True, eq=False)
class Baseline:
    """A measured run that `compare` takes as `before`, even once the data has changed.

    Make one with `measure` or `load`.
    """

    setup: Setup
    #: The rows of the queries that were scored, or places in `ids`; and the scores of each.
    available: Slots = field(repr=False)
    table: Floats = field(repr=False)
    #: How many queries were given, or how many `ids` there are.
    size: int
    #: The ids of all the points, unless queries were scored.
    ids: Array | None = field(repr=False)
    #: For each query scored: its vector, whether it was a row of the index, and its group.
    queries: Any = field(repr=False)
    were_stored: Mask = field(repr=False)
    groups: Labels | None = field(repr=False)
    stored_queries: int = field(repr=False)
    slack: tuple[float, ...] = field(repr=False)

    def labels(self) -> Array | None:
        """Return the group of each query that was scored, if there were groups."""
        return None if self.groups is None else self.groups.of(np.arange(len(self.available)))

    def scores(self, sample: Slots) -> Floats:
        return self.table[np.searchsorted(self.available, sample)]

    def stored(self, sample: Slots) -> Mask:
        return self.were_stored[np.searchsorted(self.available, sample)]

    @classmethod
    def measure(
        cls,
        graph: GraphLike,
        k: int | None = None,
        *,
        queries: Any = None,
        groups: Any = None,
        samples: int = SAVED_SAMPLES,
        rng: Seed = None,
        n_jobs: int | None = None,
    ) -> Self:
        """Score up to `samples` random queries or points. The arguments are those of `compare`."""
        graph, generator = as_graph(graph), np.random.default_rng(rng)
        samples = as_count("samples", samples)
        if graph.compressed:
            raise InputError(f"this run cannot be a baseline: {NEEDS_POINTS}")
        with graph.naming_points():
            if queries is not None:
                queries = as_queries(queries, graph.space.dim, graph.columns)
            run = Run(source := source_for(graph, k, queries, groups, n_jobs))
            sample = np.sort(generator.choice(source.size, min(samples, source.size), False))
            by_id = run.ids is not None
            return cls(
                setup=run.setup,
                available=sample if by_id else source.names(sample),
                table=run.scores(sample),
                size=source.size if by_id else len(queries),
                ids=None if run.ids is None else portable(run.ids),
                queries=None if source.queries is None else source.queries[sample],
                were_stored=run.stored(sample),
                groups=source.groups and source.groups.take(sample),
                stored_queries=run.stored_queries,
                slack=run.slack,
            )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the run atomically, as a NumPy archive without pickle."""
        header = {
            "format": FORMAT,
            "version": VERSION,
            **asdict(self.setup),
            "size": self.size,
            "stored_queries": self.stored_queries,
            "slack": self.slack,
            "group_names": self.groups and self.groups.names,
        }
        arrays = {
            "header": np.frombuffer(json.dumps(plain(header)).encode(), np.uint8),
            "sample": self.available,
            "scores": self.table,
            "were_stored": self.were_stored,
            "ids": self.ids,
            "groups": self.groups and self.groups.codes,
        }
        if is_sparse(self.queries):
            arrays |= {f"queries_{part}": getattr(self.queries, part) for part in SPARSE_PARTS}
        else:
            arrays["queries"] = self.queries
        present: dict[str, Any] = {name: one for name, one in arrays.items() if one is not None}
        with atomic_path(path) as draft, draft.open("wb") as file:
            np.savez_compressed(file, **present)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read what `save` or ``graphprop check --save`` wrote."""
        with existing_file(path).open("rb") as file:
            try:
                if file.read(2) != b"PK":
                    raise ValueError("it is no NumPy archive")
                file.seek(0)
                arrays = np.load(file, allow_pickle=False)
                header = SimpleNamespace(
                    **{"partitioned": False} | json.loads(arrays["header"].tobytes())
                )
                if header.format != FORMAT:
                    raise ValueError("its header names another format")
                if header.version == VERSION:
                    return cls._checked(header, arrays)
            except Exception as error:  # zipfile, zlib and NumPy each have errors of their own
                raise InputError(
                    f"{path} is damaged, or was not written by `graphprop check --save`: {error}"
                ) from None
        raise InputError(
            f"{path} has format version {header.version}, and this graphprop reads {VERSION}: "
            "upgrade graphprop"
        )

    @classmethod
    def _checked(cls, header: Any, arrays: Any) -> Self:
        def member(name: str, kinds: str, shape: tuple[int, ...], most: float = 0) -> Array:
            array: Array = arrays[name]
            sound = array.dtype.kind in kinds and array.shape == shape
            if not sound or (most and not np.all((array >= 0) & (array <= most))):
                raise ValueError(f"its {name} are not what the header says")
            return array

        types = get_type_hints(Setup) | {"method": str, "settings": dict}
        for name, kind in (types | {"size": int, "stored_queries": int}).items():
            if type(getattr(header, name)) is not kind:
                raise ValueError(f"its {name} is of the wrong type")
        setup, count = (
            Setup(**{name: getattr(header, name) for name in types}),
            len(arrays["sample"]),
        )
        sample = member("sample", "i", (count,)).astype(np.int64)
        steps = np.diff(sample, prepend=-1, append=header.size)
        table = member("scores", "f", (count, LEAKED + 1), 2**53).astype(np.float64)
        slack = np.array(header.slack, np.float64).reshape(2)
        in_range = count and steps.min() > 0 and sample.min() >= 0 and table[:, :LEAKED].max() <= 1
        if not (in_range and setup.method in SAMPLED and np.all(slack >= 0)):
            raise ValueError("it holds values that are out of range")
        ids = queries = labels = None
        if setup.method != "queries":
            ids = member("ids", "iuU", (header.size,))
        elif "queries" in arrays:
            queries = as_queries(member("queries", "biuf", (count, setup.dim)), setup.dim)
        else:
            from scipy.sparse import csr_array

            parts: Any = tuple(arrays[f"queries_{part}"] for part in SPARSE_PARTS)
            queries = as_queries(csr_array(parts, (count, setup.dim)), setup.dim)
        if (names := header.group_names) is not None:
            names = [tuple(one) if isinstance(one, list) else one for one in names]
            codes = member("groups", "iu", (count,), len(set(names)) - 0.5)
            labels = Labels(names, codes)
        were_stored = member("were_stored", "b", (count,))
        rest = labels, header.stored_queries, tuple(slack.tolist())
        return cls(setup, sample, table, header.size, ids, queries, were_stored, *rest)
