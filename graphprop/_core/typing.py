"""Type aliases shared by the package."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Slots: TypeAlias = NDArray[np.int64]
Floats: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]
Metric: TypeAlias = str | Callable[[Any, Any], float]
Settings: TypeAlias = Mapping[str, Any]
Seed: TypeAlias = "int | np.random.Generator | np.random.SeedSequence | None"
