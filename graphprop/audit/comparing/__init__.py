"""Whether recall got worse: two sources, or a source and a saved run, on the same queries."""

from .baseline import Baseline
from .choosing import compare
from .result import Comparison, Measured

__all__ = ["Baseline", "Comparison", "Measured", "compare"]
