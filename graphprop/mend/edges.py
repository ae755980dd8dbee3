"""Sets of edges, held as SciPy's boolean matrices."""

from typing import Any

from ..adapter import Layer
from ..graph.links import layer_matrix


def edge_set(layer: Layer) -> Any:
    """Return a layer's distinct links, less its loops."""
    matrix = layer_matrix(layer)
    matrix.sum_duplicates()
    if matrix.diagonal().any():
        owners = matrix.tocoo().row
        matrix.data[owners == matrix.indices] = False
        matrix.eliminate_zeros()
    return matrix


def count_changes(old: Any, new: Any, *, directed: bool = True) -> tuple[int, int]:
    """Return how many edges were added, and how many removed."""
    kept, entries_an_edge = old.multiply(new).nnz, 1 if directed else 2
    return (new.nnz - kept) // entries_an_edge, (old.nnz - kept) // entries_an_edge
