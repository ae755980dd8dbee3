"""Exact facts about a graph's links and points. Nothing here is sampled."""

from functools import cached_property

import numpy as np

from .._core.typing import Floats, Mask, Slots
from .._core.walk import paths
from ..errors import InputError
from ..exact.duplicates import duplicate_groups
from ..graph import Graph
from ..graph.links import layers_of
from ..graph.metrics import row_norms
from .vectors import for_each_slot, is_non_finite, set_aside


class Structure:
    """Arrays are indexed by slot. A filter is ignored: it hides no link from a search."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.size = graph, graph.ids.size
        live = graph.live
        self.live: Mask = np.ones(self.size, bool) if live is None else live
        self.has_links = graph.layers is not None
        self.deleted = int(self.size - self.live.sum())
        #: The slots that were set aside, which are neither live nor deleted.
        self.non_finite: Slots = np.empty(0, np.int64)
        self.non_finite_only_in_index = 0

    @property
    def repairable(self) -> bool:
        """Whether `repair` takes this source."""
        graph, layers = self.graph, self.graph.layers
        if not graph.is_index:
            return graph.partition is None
        return layers is not None and layers.beam_setting is not None and graph.rewriter.can_relink

    def remedy_for_rows(self, with_repair: str) -> str:
        """Return advice on stored rows, which `repair` cannot keep within a partition."""
        return with_repair if self.repairable else "Find the neighbours again in each partition."

    def capacity(self, k: int) -> Slots:
        """Return how many neighbours each slot's row can hold: k, or fewer in a small partition."""
        if (partition := self.graph.partition) is None:
            return np.full(self.size, k)
        sizes = partition.take(self.graph.eligible_slots).sizes
        return np.asarray((sizes[partition.codes] - 1).clip(0, k))

    @cached_property
    def unreachable(self) -> Slots:
        """Live slots to which no path leads from the entry point, in any layer."""
        layers = self.graph.layers
        if layers is None or layers.entry is None:
            return np.empty(0, np.int64)
        return np.flatnonzero(self.live & (paths.spanning_tree(layers.layers, layers.entry) < 0))

    @cached_property
    def component_of(self) -> Slots:
        return paths.components(layers_of(self.graph))[0]

    @cached_property
    def component_sizes(self) -> Slots:
        """The live points of each component that has any, largest first."""
        if not self.has_links:
            return np.empty(0, np.int64)
        sizes = np.bincount(self.component_of[self.live])
        return np.sort(sizes[sizes > 0])[::-1]

    @cached_property
    def _degrees(self) -> tuple[Slots, Slots]:
        return paths.degrees(layers_of(self.graph)[0])

    @property
    def out_degrees(self) -> Slots:
        """In the bottom layer, less self-loops and repeats."""
        return self._degrees[0]

    @property
    def in_degrees(self) -> Slots:
        return self._degrees[1]

    @property
    def _has_vectors(self) -> bool:
        return self.graph.has_distances and self.graph.space.dim > 0

    @cached_property
    def norms(self) -> Floats | None:
        return for_each_slot(self.graph.space, row_norms) if self._has_vectors else None

    def without_non_finite(self, *, decode: bool) -> "Structure":
        """Set aside the points that hold NaN or infinity, among the user's or inside the index.

        Compressed vectors are read only with `decode`.
        """
        graph = self.graph
        if self.norms is None:
            return self
        own = broken = ~np.isfinite(self.norms)
        if own.any():  # a length may also overflow
            own = broken = for_each_slot(graph.space, is_non_finite) > 0
        unread = graph.is_index and not graph.uses_stored_points
        if unread and (decode or not graph.about.encoded) and (stored := graph.stored_space):
            broken = own | (for_each_slot(stored, is_non_finite) > 0)
        if not broken.any():
            return self
        if not (self.live & ~broken).any():
            raise InputError(
                "every point holds NaN or infinity"
                if own[self.live].all()
                else f"every vector inside the index holds NaN or infinity, and {own.sum():,} of "
                "your points do. One is enough to spoil training: build it again without them"
            )
        sound = Structure(set_aside(graph, np.flatnonzero(broken)))
        sound.non_finite, sound.deleted = np.flatnonzero(broken & self.live), self.deleted
        sound.non_finite_only_in_index = int((~own[sound.non_finite]).sum())
        return sound

    @cached_property
    def group_of(self) -> Slots:
        """A number that identical live points share, and that no other slot has."""
        if not self._has_vectors:
            return np.arange(self.size)
        groups = duplicate_groups(self.graph.space)
        return np.where(self.live, groups, groups.max() + 1 + np.arange(self.size))

    @cached_property
    def copies(self) -> Slots:
        """The size of each slot's group of identical points."""
        return np.bincount(self.group_of)[self.group_of]

    def duplicate_groups(self, at_least: int = 2) -> list[Slots]:
        """Return the slots of each group, the largest first."""
        slots = np.flatnonzero(self.copies >= at_least)
        slots = slots[np.lexsort((self.group_of[slots], -self.copies[slots]))]
        starts = np.flatnonzero(np.diff(self.group_of[slots])) + 1
        return np.split(slots, starts) if len(slots) else []

    @cached_property
    def zero_vectors(self) -> Slots:
        if self.norms is None:
            return np.empty(0, np.int64)
        return np.flatnonzero(self.live & (self.norms == 0))
