"""Everything that a backend needs. The bundled adapters import nothing else."""

from .._core.oracle import ArrayOracle, Oracle
from .._core.points.space import DenseSpace
from .._core.typing import Array, Floats, Mask, Metric, Settings, Slots
from .._core.walk.layer import Layer
from .._utils.files import mapped_bytes
from .._utils.progress import short_steps
from .._utils.validation import as_count, as_points, one_of, require
from ..errors import InputError
from .base import Adapter, Setting, comes_from, temporarily
from .changes import fingerprint
from .edges import matrix_with_edges
from .files import first_bytes, require_intact
from .ids import IdMap, latest_slots
from .layers import Layers, checked_layer

__all__ = [
    "Adapter",
    "Array",
    "ArrayOracle",
    "DenseSpace",
    "Floats",
    "IdMap",
    "InputError",
    "Layer",
    "Layers",
    "Mask",
    "Metric",
    "Oracle",
    "Setting",
    "Settings",
    "Slots",
    "as_count",
    "as_points",
    "checked_layer",
    "comes_from",
    "fingerprint",
    "first_bytes",
    "latest_slots",
    "mapped_bytes",
    "matrix_with_edges",
    "one_of",
    "require",
    "require_intact",
    "short_steps",
    "temporarily",
]
