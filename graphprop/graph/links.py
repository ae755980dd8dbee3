"""A graph's links, and their conversion to and from SciPy's matrices."""

from typing import Any

import numpy as np

from ..adapter import Layer
from ..errors import InputError
from .graph import Graph


def layer_matrix(layer: Layer) -> Any:
    from scipy.sparse import csr_array

    offsets, entries = layer.to_csr()
    if offsets[-1] < 2**31:
        offsets = offsets.astype(np.int32)
    return csr_array((np.ones(len(entries), bool), entries, offsets), shape=(layer.size,) * 2)


def both_ways(matrix: Any) -> Layer:
    """Return the links together with their reverses."""
    matrix = (matrix + matrix.T).tocsr()
    return Layer.from_csr(matrix.indptr, matrix.indices)


def layers_of(graph: Graph) -> tuple[Layer, ...]:
    if graph.layers is None:
        raise InputError(f"this {graph.backend} index has no links")
    return graph.layers.layers
