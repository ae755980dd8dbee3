"""Check nearest-neighbour graphs and indexes without ground truth, and classify on them."""

from typing import TYPE_CHECKING

try:
    from ._core.kernels import simd as _simd  # noqa: F401
except ImportError as error:
    raise ImportError(
        "graphprop's compiled core is missing. Inside a source checkout, Python finds the "
        "uncompiled source first: run `pip install -e .`, or start Python from another folder."
    ) from error

from ._utils.lazy import on_first_use
from .errors import InputError
from .exact import exact_neighbors
from .graph import Graph, as_graph, build

if TYPE_CHECKING:
    from . import instances, testing
    from .audit import RecallResult, check_connected, check_knn, graph_recall, query_recall
    from .audit.comparing import Baseline, compare
    from .classify import CutClassifier
    from .health import Diagnosis, diagnose, tune
    from .mend import repair

__version__ = "0.1.0.dev0"

__all__ = [
    "Baseline",
    "CutClassifier",
    "Diagnosis",
    "Graph",
    "InputError",
    "RecallResult",
    "as_graph",
    "build",
    "check_connected",
    "check_knn",
    "compare",
    "diagnose",
    "exact_neighbors",
    "graph_recall",
    "instances",
    "query_recall",
    "repair",
    "testing",
    "tune",
]


__getattr__ = on_first_use(
    __name__,
    **dict.fromkeys(["check_connected", "check_knn", "graph_recall", "query_recall"], "audit"),
    **dict.fromkeys(["Baseline", "compare"], "audit.comparing"),
    **dict.fromkeys(["Diagnosis", "diagnose", "tune"], "health"),
    **{name: name for name in ("instances", "report", "testing")},
    CutClassifier="classify",
    RecallResult="audit",
    repair="mend",
)


def __dir__() -> list[str]:
    return __all__
