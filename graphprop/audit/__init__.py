"""How good a graph is: the property testers and the two recalls."""

from .connected import ConnectivityCheck, check_connected
from .recall import graph_recall, query_recall
from .result import RecallResult, Scores, WorstRow
from .tester import KnnCheck, check_knn
from .witness import Witness

__all__ = [
    "ConnectivityCheck",
    "KnnCheck",
    "RecallResult",
    "Scores",
    "Witness",
    "WorstRow",
    "check_connected",
    "check_knn",
    "graph_recall",
    "query_recall",
]
