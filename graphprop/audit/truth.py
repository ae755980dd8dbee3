"""A sample's true neighbours, scanned for once and kept for every later measurement."""

import numpy as np

from .._core.typing import Floats, Slots
from .rows import Rows
from .source import GroundTruth, QuerySource


class Truth:
    def __init__(self, source: QuerySource, sample: Slots) -> None:
        if (order := source.by_partition(sample)) is not None:
            sample = sample[order]
        self.source, self._sample, self._order = source, sample, np.argsort(sample)
        source.n_drawn += len(sample)
        if source.space.slow_to_read and source.queries is None:
            source.space = source.space.chunked.holding(source.slots(sample))
        parts = [source.ground_truth(sample[batch]) for batch in source.batches(len(sample))]
        self._arrays = [np.concatenate(arrays) for arrays in zip(*parts, strict=True)]

    def all_of(self, sample: Slots) -> GroundTruth:
        rows = self._order[np.searchsorted(self._sample, sample, sorter=self._order)]
        return tuple(array.take(rows, 0) for array in self._arrays)

    def of(self, sample: Slots) -> tuple[Slots, Floats]:
        slots, distances, *_ = self.all_of(sample)
        return slots, distances

    def recalls(self, sample: Slots, rows: Rows) -> Floats:
        return self.source.judge.recalls(rows, *self.of(sample))
