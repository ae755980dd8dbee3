"""Mends graphs and indexes, always in a copy."""

from .mending import repair
from .result import Repair

__all__ = ["Repair", "repair"]
