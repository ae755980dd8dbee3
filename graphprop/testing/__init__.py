"""Assertions for test suites: on an index's recall, and on a backend. They need no framework."""

from typing import TYPE_CHECKING, Any

from .recall import assert_recall

if TYPE_CHECKING:
    from .conformance import Conformance, check_adapter

__all__ = ["Conformance", "assert_recall", "check_adapter"]


def __getattr__(name: str) -> Any:
    if name in __all__:  # the suite imports SciPy and scikit-learn
        from . import conformance

        return getattr(conformance, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
