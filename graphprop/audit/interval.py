"""Estimates a mean of values in [0, 1] by sampling in rounds, with an interval that holds
whenever the sampling stops."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._core.betting import lower_bound
from .._core.typing import Floats, Slots
from .._utils.validation import as_count, as_number

FIRST_ROUND_WITH_THRESHOLD = 64
# Every round is a pass over the points, so aim each one at the size that will do.
GROWTH_CHOICES = (1.1, 1.2, 1.35, 1.5, 1.75, 2, 2.5, 3, 4, 6)
# Ten neighbours that are missed independently give recalls a standard deviation of at most 0.16.
USUAL_DEVIATION = 0.2


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float
    samples: int
    exact: bool = False
    #: How far the interval reaches for sampling alone, if it also allows for a method's bias.
    sampling_margin: float | None = None
    #: Why the interval is wide, if a sentence would help.
    note: str | None = None

    @property
    def margin(self) -> float:
        return self.sampling_margin or max(self.value - self.low, self.high - self.value)

    def verdict(self, threshold: float | None) -> bool | None:
        if threshold is None or self.low < threshold <= self.high:
            return None
        return self.low >= threshold


class StoppingRule:
    """When to stop: at `samples` or else at `margin`, or as soon as `threshold` is decided."""

    def __init__(
        self, samples: int | None, margin: float, threshold: float | None, confidence: float
    ) -> None:
        self.samples = None if samples is None else as_count("samples", samples)
        self.margin = as_number("margin", margin, 0, 1)
        self.confidence = as_number("confidence", confidence, 0, 1)
        self.threshold = (
            None if threshold is None else as_number("threshold", threshold, 0, 1, ends="[]")
        )

    def first_round(self) -> int:
        wanted = self.samples or self._size_for(0)
        return wanted if self.threshold is None else min(wanted, FIRST_ROUND_WITH_THRESHOLD)

    def usually_enough(self) -> int:
        """Return a size that meets the rule unless the values differ unusually much."""
        return self.samples or self._size_for(USUAL_DEVIATION)

    def _size_for(self, deviation: float) -> int:
        """An interval that holds at any stop needs about twice the size of a sub-Gaussian bound."""
        risk = math.log(2 / (1 - self.confidence))
        return math.ceil((risk + 1.4) / self.margin + 4 * risk * (deviation / self.margin) ** 2)

    def is_met(self, estimate: Estimate) -> bool:
        if estimate.verdict(self.threshold) is not None:
            return True
        if self.samples is not None:
            return estimate.samples >= self.samples
        return estimate.margin <= self.margin

    def estimate(self, values: Floats, population: int | None) -> Estimate:
        """`values` were drawn without replacement from `population`, or independently if None."""
        # Rounding must not put a mean of exactly 0.9 below a threshold of 0.9.
        mean = round(float(values.sum()) / len(values), 12)
        if len(values) == population:
            return Estimate(mean, mean, mean, len(values), exact=True)
        risk = (1 - self.confidence) / 2
        low = lower_bound(values, risk, population or 0)
        high = 1 - lower_bound(1 - values, risk, population or 0)
        return Estimate(mean, min(low, mean), max(high, mean), len(values))

    def next_size(self, values: Floats, available: int, population: int | None) -> int:
        """Return the sample size that would meet the rule if the values so far were typical."""
        limit = min(available, self.samples or available)
        for growth in GROWTH_CHOICES:
            size = math.ceil(len(values) * growth) + 16
            if size >= limit or self.is_met(self.estimate(np.resize(values, size), population)):
                break
        return min(size, limit)


def draw_more(rng: np.random.Generator, total: int, drawn: Slots, count: int) -> Slots:
    """Draw `count` numbers below `total` that are not yet drawn, in random order."""
    ranks = rng.choice(total - len(drawn), count, replace=False)
    return ranks + np.searchsorted(np.sort(drawn) - np.arange(len(drawn)), ranks, side="right")


def sample_in_rounds(
    measure: Callable[[Slots], tuple[Floats, Estimate]],
    available: int,
    population: int | None,
    rule: StoppingRule,
    rng: np.random.Generator,
    prepare: Callable[[Slots], None] | None = None,
) -> Estimate:
    """Draw numbers below `available` until the rule is met or none is left.

    `measure` takes each round's numbers, and returns all the values so far and their estimate.
    `prepare` is given the numbers of many rounds ahead, which does not change what is drawn.
    """
    size, enough = min(rule.first_round(), available), min(rule.usually_enough(), available)
    drawn, done, prepared = draw_more(rng, available, np.empty(0, np.int64), size), 0, 0
    if size < enough:  # drawing ahead must not change what the caller draws next
        rng = np.random.default_rng(rng.integers(2**63))
    while True:
        wanted = size
        # A threshold is often decided by the first few, which should not wait for the rest.
        if prepare and size > prepared and (done or rule.threshold is None):
            wanted = enough if size <= enough else min(size + size // 2, available)
        while len(drawn) < wanted:  # in steps that no round affects
            count = min(2 * len(drawn), available - len(drawn))
            drawn = np.append(drawn, draw_more(rng, available, drawn, count))
        if prepare and size > prepared:
            prepare(drawn[done : (prepared := wanted)])
        values, estimate = measure(drawn[done:size])
        if size == available or rule.is_met(estimate):
            return estimate
        limit = enough if size < enough else available
        done, size = size, rule.next_size(values, limit, population)
