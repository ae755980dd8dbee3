"""Nearest-neighbour classification by walking a proximity graph."""

from typing import TYPE_CHECKING, Any

from .cut import Cut, QueryPath

if TYPE_CHECKING:
    from .estimator import CutClassifier

__all__ = ["Cut", "CutClassifier", "QueryPath"]


def __getattr__(name: str) -> Any:
    if name == "CutClassifier":  # scikit-learn takes a second to import
        from .estimator import CutClassifier

        return CutClassifier
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
