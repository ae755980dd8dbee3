"""Check nearest-neighbour graphs and indexes without ground truth, and classify on them."""

import importlib
from typing import TYPE_CHECKING, Any

try:
    from ._core import simd as _simd  # noqa: F401
except ImportError as error:
    raise ImportError(
        "graphprop's compiled core is missing. Inside a source checkout, Python finds the "
        "uncompiled source first: run `pip install -e .`, or start Python from another folder."
    ) from error

from .audit import RecallResult, check_connected, check_knn, graph_recall, query_recall
from .errors import InputError
from .exact import exact_neighbors
from .graph import Graph, as_graph, build

if TYPE_CHECKING:
    from . import instances, testing
    from .classify import CutClassifier
    from .health import Diagnosis, diagnose, tune
    from .mend import repair

__version__ = "0.1.0.dev0"

__all__ = [
    "CutClassifier",
    "Diagnosis",
    "Graph",
    "InputError",
    "RecallResult",
    "as_graph",
    "build",
    "check_connected",
    "check_knn",
    "diagnose",
    "exact_neighbors",
    "graph_recall",
    "instances",
    "query_recall",
    "repair",
    "testing",
    "tune",
]


# Loaded on first use: scikit-learn alone takes a second to import.
_HOMES = {
    "CutClassifier": "classify",
    "Diagnosis": "health",
    "diagnose": "health",
    "repair": "mend",
    "tune": "health",
}


def __getattr__(name: str) -> Any:
    if name in ("instances", "report", "testing"):
        return importlib.import_module(f".{name}", __name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)
    return value


def __dir__() -> list[str]:
    return __all__
