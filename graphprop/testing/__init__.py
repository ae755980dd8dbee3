"""Assertions for test suites: on an index's recall, and on a backend. They need no framework."""

from typing import TYPE_CHECKING

from .._utils.lazy import on_first_use
from .recall import assert_recall

if TYPE_CHECKING:
    from .conformance import Conformance, check_adapter

__all__ = ["Conformance", "assert_recall", "check_adapter"]


__getattr__ = on_first_use(__name__, Conformance="conformance", check_adapter="conformance")


def __dir__() -> list[str]:
    return __all__
