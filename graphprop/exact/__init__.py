"""Exact nearest neighbours: the one scan, and its planning."""

from .neighbors import exact_neighbors
from .partitioned import PartitionScanner
from .scanner import Scanner

__all__ = ["PartitionScanner", "Scanner", "exact_neighbors"]
