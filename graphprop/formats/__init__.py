"""Reads vectors, neighbour ids and labels from the files that people have."""

from .reading import (
    holds_anndata,
    is_data_file,
    plain_labels,
    read_labels,
    read_neighbors,
    read_vectors,
    recorded_metric,
    recorded_queries,
)

__all__ = [
    "holds_anndata",
    "is_data_file",
    "plain_labels",
    "read_labels",
    "read_neighbors",
    "read_vectors",
    "recorded_metric",
    "recorded_queries",
]
