"""`check_adapter`: runs every check that applies, and reports all failures together."""

import pickle
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._core.typing import Array, Metric
from ..errors import InputTypeError
from ..graph.wrap import Backend
from . import reading, searching, writing
from .tested import AdapterUnderTest, Fault, NotOffered

CHECKS = (
    reading.recognition,
    reading.lazy_import,
    reading.ids,
    reading.points,
    reading.metric,
    reading.neighbors,
    reading.links,
    reading.adjacent,
    reading.truncation,
    searching.search,
    searching.settings,
    searching.filter,
    searching.threads,
    searching.recall,
    searching.classify,
    writing.build,
    writing.rewrite,
)


@dataclass(frozen=True)
class Conformance:
    """The outcome of a `check_adapter` that found no fault."""

    backend: str
    #: The names of the checks that ran.
    passed: tuple[str, ...]
    #: Those of capabilities that the adapter does not offer for this source.
    not_offered: tuple[str, ...]

    def __str__(self) -> str:
        rest = f" Not offered: {', '.join(self.not_offered)}." if self.not_offered else ""
        return f"{self.backend} passed: {', '.join(self.passed)}.{rest}"


def check_adapter(
    source: Any,
    points: Any,
    *,
    metric: Metric = "euclidean",
    ids: Iterable[Any] | None = None,
    backend: Backend | None = None,
    search: Callable[[Array, int], Any] | None = None,
    neighbors: Iterable[Iterable[Any]] | None = None,
    fingerprint: Callable[[Any], object] | None = None,
    min_recall: float = 0.9,
    repeatable: bool = True,
    **options: Any,
) -> Conformance:
    """Check the adapter that wraps `source` against float64 brute force.

    Call it once for each kind of source: each metric, a file, scattered ids, deleted points.

    Parameters
    ----------
    source : object or path
        A graph or index of `points`, made with the library itself.
    points : array of shape (n, dim)
        Its live points, from 100 to 5,000 of them. A few hundred random ones are enough.
    metric : str or callable
        The metric that it was built with.
    ids : sequence, optional
        The id of each row of `points`. By default the row's number.
    backend : str or type, optional
        The backend's name or its adapter class. By default the one that `as_graph` chooses.
    search : callable, optional
        ``search(queries, k) -> ids``, the library's own search at the source's own settings.
        The adapter must return the same.
    neighbors : sequence of sequences, optional
        The ids that the source stores for each row of `points`. The adapter must read the same.
    fingerprint : callable, optional
        Returns a value that differs, under ``==``, once the source has changed. By default its
        pickle, or a file's bytes.
    min_recall : float
        The recall that stored neighbours, and a search at its highest settings, must reach.
    repeatable : bool
        False if the library's search is random. Results then need only be mostly the same.
    **options
        The backend's options, as for `as_graph`.

    Returns
    -------
    Conformance
        Which checks passed, and which did not apply.

    Raises
    ------
    AssertionError
        Names each failed check and its fault. Its cause holds their tracebacks.
    """
    __tracebackhide__ = True
    fingerprint = fingerprint or _contents
    tested = AdapterUnderTest(
        source, points, metric, ids, backend, search, neighbors, min_recall, repeatable, options
    )
    state, passed, not_offered = fingerprint(tested.source), [], []
    faults: dict[str, Exception] = {}
    for check in CHECKS:
        name = check.__name__
        try:
            check(tested)
            passed.append(name)
        except NotOffered:
            not_offered.append(name)
        except Exception as error:
            faults[name] = error
        if "unchanged" not in faults and fingerprint(tested.source) != state:
            faults["unchanged"] = Fault(f"the source was changed during the {name} check")
        if "recognition" in faults:  # nothing else can be judged without the right adapter
            break
    if faults:
        lines = [
            f"- {name}: {error if isinstance(error, Fault) else repr(error)}"
            for name, error in faults.items()
        ]
        raise AssertionError("\n".join(["the adapter does not conform:", *lines])) from (
            ExceptionGroup("the failed checks", list(faults.values()))
        )
    return Conformance(tested.graph.backend, (*passed, "unchanged"), tuple(not_offered))


def _contents(source: Any) -> bytes:
    if isinstance(source, Path):
        return source.read_bytes()
    try:
        return pickle.dumps(source)
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise InputTypeError(
            f"a {type(source).__name__} cannot be pickled ({error}), so pass `fingerprint`, "
            "a function whose result shows whether it has changed"
        ) from None
