"""Stored points that stand in for new queries, and the ways in which they would flatter."""

from .methods import NeedsQueriesError
from .reader import StandIns
from .stored_queries import stored_rows_among

__all__ = ["NeedsQueriesError", "StandIns", "stored_rows_among"]
