"""What is wrong with a graph, and which search setting it needs."""

from .diagnosis import Diagnosis, diagnose
from .findings import Finding
from .latency import Latency
from .tuning import tune
from .tuning_result import Combination, Tuning

__all__ = ["Combination", "Diagnosis", "Finding", "Latency", "Tuning", "diagnose", "tune"]
