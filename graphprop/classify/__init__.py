"""Nearest-neighbour classification by walking a proximity graph."""

from typing import TYPE_CHECKING

from .._utils.lazy import on_first_use
from .cut import Cut, QueryPath

if TYPE_CHECKING:
    from .estimator import CutClassifier

__all__ = ["Cut", "CutClassifier", "QueryPath"]

__getattr__ = on_first_use(__name__, CutClassifier="estimator")
