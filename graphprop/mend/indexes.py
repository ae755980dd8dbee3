"""Repairs an HNSW index, and keeps a change only if it costs no recall."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from .._core.typing import Array
from .._core.walk.paths import changes
from ..adapter import Layer
from ..audit.choosing import best_source
from ..audit.source import QuerySource
from ..audit.trial import FixedSample
from ..errors import InputError
from ..graph import Graph
from ..health.structure import Structure
from .links import Relinker
from .result import Repair

SAMPLES = 800  # enough to report a recall, and cheap enough to draw for every attempt
# Any new link sends a few searches another way, for better or worse. This is under two in 800.
NEGLIGIBLE_LOSS = 0.002
# Points from which to try the one link. The first nearly always does, save in a tiny index.
ONE_LINK_TRIES = 8


@dataclass(frozen=True)
class Attempt:
    repair: Repair
    #: The recall that it gained on each sample.
    gains: tuple[float, ...]

    @property
    def harmless(self) -> bool:
        return min(self.gains) >= -NEGLIGIBLE_LOSS


def repair_index(
    graph: Graph, k: int | None, queries: Any, rng: np.random.Generator, n_jobs: int | None
) -> Repair:
    structure = Structure(graph)
    if not structure.repairable:
        raise InputError(
            f"repair cannot relink this {graph.backend} index; it mends k-NN graphs, "
            "hnswlib and faiss HNSW. See tune, or diagnose"
        )
    judge = Judge(structure, best_source(graph, k, queries, rng, n_jobs), rng)
    chosen, held_back = _first_harmless(judge)
    return replace(
        chosen.repair,
        unreachable_before=len(structure.unreachable),
        unreachable_after=len(Structure(chosen.repair.graph).unreachable),
        held_back=held_back,
    )


def _first_harmless(judge: "Judge") -> tuple[Attempt, str | None]:
    """Return the largest change that costs no recall, and why it is not the largest of all."""
    thorough = judge.attempt(Relinker.thoroughly)
    if thorough.harmless:
        return thorough, None
    why = f"A thorough relinking lowered recall by {-min(thorough.gains):.2g}"
    rebuild = "Rebuild the index with more links a point, and without duplicates."
    if len(judge.structure.unreachable):
        if (attempt := judge.attempt(Relinker.sparingly)).harmless:
            return attempt, f"{why}, so only the unreachable points were linked."
        if one_link := _best_one_link(judge):
            outcome = "the unreachable points hang from one link, which few searches find"
            return one_link, f"{why}, so {outcome}. {rebuild}"
        why += ", and smaller changes lowered it too"
    unchanged = judge.attempt(lambda relinker: relinker.links)
    return unchanged, f"{why}, so the copy is unchanged. {rebuild}"


def _best_one_link(judge: "Judge") -> Attempt | None:
    """Made-up queries choose the link, but only the user's own measure can forbid them all."""
    best = None
    for rank in range(ONE_LINK_TRIES):
        attempt = judge.attempt(partial(Relinker.by_one_link, rank=rank))
        if attempt.harmless:
            return attempt
        if attempt.repair.after.value >= attempt.repair.before.value:
            best = max(best or attempt, attempt, key=lambda one: min(one.gains))
    return best


class Judge:
    """Compares relinked copies with the original, each on a fresh sample."""

    def __init__(self, structure: Structure, source: QuerySource, rng: np.random.Generator) -> None:
        self.graph, self.source, self.rng, self.structure = structure.graph, source, rng, structure

    def attempt(self, relink: Callable[[Relinker], Array]) -> Attempt:
        graph, relinker = self.graph, Relinker(self.graph, self.structure, self.source.n_threads)
        old = relinker.links.copy()
        new = relink(relinker)
        added, removed = changes(Layer(len(old), old), Layer(len(new), new))
        repaired = graph.rewriter.with_links(new)
        mended, sample = graph.with_source(repaired), FixedSample(self.source, SAMPLES, self.rng)
        before, after = sample.measure().result, sample.measure(mended).result
        gains: tuple[float, ...] = (0.0,)
        if (old != new).any():
            blends, recall = self._blends
            gains = after.value - before.value, blends.measure(mended).result.value - recall
        return Attempt(Repair(repaired, mended, before, after, added, removed), gains)

    @cached_property
    def _blends(self) -> tuple[FixedSample, float]:
        """Return a sample of made-up queries, and the original's recall on them.

        Given queries may be few, and stored points can hide a loss. A blend of two points is new
        to the index. These keep the data's mean and covariance, and range from nearly a stored
        point to an even mix. They serve to compare copies, and their recall is never reported.
        """
        graph = self.graph
        slots = graph.slots_at(self.rng.integers(len(graph), size=2 * SAMPLES))
        vectors = np.asarray(graph.space.vectors(slots), np.float64)
        centre, angles = vectors.mean(axis=0), self.rng.uniform(0, np.pi / 4, (SAMPLES, 1))
        one, other = np.split(vectors - centre, 2)
        queries = centre + np.cos(angles) * one + np.sin(angles) * other
        blends = QuerySource(graph, self.source.k, queries, self.source.n_threads)
        sample = FixedSample(blends, SAMPLES, self.rng)
        return sample, sample.measure().result.value
