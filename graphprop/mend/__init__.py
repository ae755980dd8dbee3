"""Mends graphs and indexes, always in a copy."""

from .mending import Repair, repair

__all__ = ["Repair", "repair"]
