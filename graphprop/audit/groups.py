"""Splits a recall by group, from a stratified sample.

A `QuerySource` that was given `groups` holds them as `.groups`, a `Labels` with an entry for each
of its queries. `Strata` draws from it, and `ByGroup` turns the scores into a result.
"""

from bisect import bisect
from dataclasses import replace

import numpy as np

from .._core.grouping import count_codes, sort_codes
from .._core.typing import Slots
from ..graph.labels import Labels
from .interval import Estimate, StoppingRule
from .result import RecallResult, Scores
from .scores import Scored, summarize, summarize_each
from .source import QuerySource

#: Groups up to this size are checked in full. Fewer rows cannot show a recall of 0.95.
SMALL_GROUP = 100
# Without a threshold, a group's margin is this many times the overall one. At the default, it is
# the margin that a flawless sample of `SMALL_GROUP` rows has.
GROUP_MARGINS = 5
# Shuffling so few takes under a millisecond, and they are more than most audits draw overall.
FEWEST_SHUFFLED = 2**15


class Strata:
    """A stratified sample that can grow.

    All queries are shuffled once, and each group is drawn from in that order. So the first
    `n_uniform` entries of `sample` are a plain random sample of all the queries, and the entries of
    any one group are a plain random sample of that group. An interval on either holds as it is.
    """

    def __init__(self, groups: Labels, rng: np.random.Generator) -> None:
        self._groups, self._rng, self.sizes = groups, rng, groups.sizes
        total = len(groups.codes)
        # The start of the order usually holds enough of every group, so the rest is put off.
        smallest = int(self.sizes.min(initial=total + 1, where=self.sizes > 0))
        start = FEWEST_SHUFFLED + 3 * SMALL_GROUP * total // (2 * smallest)
        self._arrange(
            rng.choice(total, start, replace=False) if 3 * start < total else rng.permutation(total)
        )
        self._places = np.empty(0, np.int64)
        #: How many queries of each group have been drawn.
        self.counts = np.zeros_like(self.sizes)

    def _arrange(self, order: Slots) -> None:
        self._order, self._shuffled = order, self._groups.take(order)
        self._starts = self._shuffled.sizes.cumsum() - self._shuffled.sizes
        self._by_group = sort_codes(self._shuffled.codes, self._shuffled.sizes)

    def _shuffle_the_rest(self) -> None:
        rest = np.delete(np.arange(len(self._groups.codes)), self._order)
        self._arrange(np.append(self._order, self._rng.permutation(rest)))

    @property
    def sample(self) -> Slots:
        """The queries drawn so far. ``groups.take(sample).members`` splits it by group."""
        return self._order[self._places]

    @property
    def n_uniform(self) -> int:
        return int(np.count_nonzero(self._places == np.arange(len(self._places))))

    def draw(self, n_uniform: int, each: int | Slots) -> tuple[Slots, Slots]:
        """Draw until `n_uniform` are from all queries, and each group has `each` or all it holds.

        Returns the new queries, and the order that puts the former sample followed by those into
        the order of `sample`.
        """
        counts = np.maximum(self.counts, self._counts_for(n_uniform, each))
        if (counts > self._shuffled.sizes).any():
            self._shuffle_the_rest()
        more = counts - self.counts
        firsts = np.repeat(self._starts + counts - more.cumsum(), more)
        fresh = self._by_group[firsts + np.arange(len(firsts))]
        order = np.argsort(places := np.append(self._places, fresh))
        self._places, self.counts = places[order], counts
        return self._order[fresh], order

    def sharing(self, total: int) -> tuple[int, int]:
        """Return the arguments of `draw` that give `total` queries, and at least one a group.

        At least half are drawn from all queries. The rest fill the groups evenly.
        """
        total = min(total, len(self._groups.codes))
        n_uniform, limit = (total + 1) // 2, int(self.sizes.max())
        each = bisect(
            range(2, limit + 1), total, key=lambda each: self._counts_for(n_uniform, each).sum()
        )
        more = range(n_uniform + 1, total + 1)
        extra = bisect(more, total, key=lambda count: self._counts_for(count, each + 1).sum())
        return n_uniform + extra, each + 1

    def _counts_for(self, n_uniform: int, each: int | Slots) -> Slots:
        if len(self._order) < min(n_uniform, len(self._groups.codes)):
            self._shuffle_the_rest()
        uniform = count_codes(self._shuffled.codes[:n_uniform], len(self.sizes))
        counts: Slots = np.maximum(uniform, np.minimum(each, self.sizes))
        return counts


class ByGroup:
    """The estimates from the scores of `strata.sample`, overall and for each group.

    With a threshold, the risk is shared out, so that all verdicts hold together.
    """

    def __init__(self, source: QuerySource, strata: Strata, rule: StoppingRule) -> None:
        assert source.groups is not None
        self.source, self.groups, self.strata, self.rule = source, source.groups, strata, rule
        margin, confidence = min(GROUP_MARGINS * rule.margin, 0.99), rule.confidence
        if rule.threshold is not None:  # one share is for the verdict on the overall figure
            margin, confidence = rule.margin, 1 - (1 - confidence) / (len(strata.sizes) + 1)
        self.group_rule = StoppingRule(None, margin, rule.threshold, confidence)
        self._parts: dict[int, tuple[Scored, Estimate]] = {}

    def update(self, scored: Scored) -> None:
        """Take the scores of the whole sample so far, in its order."""
        codes, sizes = self.groups.codes[self.strata.sample], self.strata.sizes.tolist()
        grouped, stop = scored.take(np.argsort(codes, kind="stable")), 0
        for code, count in enumerate(self.strata.counts.tolist()):
            stop += count
            if count and (code not in self._parts or self._parts[code][1].samples < count):
                part = grouped.take(slice(stop - count, stop))
                self._parts[code] = part, self.source.estimate(part, self.group_rule, sizes[code])
        self._scored, self._uniform = scored, scored.take(slice(self.strata.n_uniform))
        self._grouped = grouped
        self._overall = overall = self.source.estimate(self._uniform, self.rule)
        if not (overall.exact or self.source.estimated):  # this mean uses every row
            total = sum(sizes[code] * one.value for code, (_, one) in self._parts.items())
            value = round(total / sum(sizes), 12)
            low, high = min(overall.low, value), max(overall.high, value)
            self._overall = replace(overall, value=value, low=low, high=high)

    def wanted(self) -> tuple[int, Slots] | None:
        """Return the arguments of the next `Strata.draw`, or None if every rule is met."""
        source, counts, n_uniform = self.source, self.strata.counts.copy(), 0
        for code, (part, estimate) in self._parts.items():
            size = int(self.strata.sizes[code])
            if estimate.samples < size and not self.group_rule.is_met(estimate):
                population = source.population and size
                counts[code] = self.group_rule.next_size(part.recalls, size, population)
        if self._overall.samples < source.size and not self.rule.is_met(self._overall):
            n_uniform = self.rule.next_size(self._uniform.recalls, source.size, source.population)
        return (n_uniform, counts) if n_uniform or (counts > self.strata.counts).any() else None

    def result(self) -> RecallResult:
        conditions, names = self.source.description(), self.groups.names
        codes = np.flatnonzero(counts := self.strata.counts).tolist()
        estimates = [self._parts[code][1] for code in codes]
        each = summarize_each(self._grouped, counts[codes], estimates, self.group_rule, conditions)
        ranked = sorted(zip(codes, each, strict=True), key=lambda one: (one[1].value, one[1].low))
        groups = {names[code]: result for code, result in ranked}
        scored, overall = self._scored, self._overall
        estimate = replace(overall, samples=len(scored.recalls))
        result = summarize(scored, estimate, self.rule, conditions)
        unmeasured = tuple(name for name in names if name not in groups)
        verdicts = {one.passed for one in groups.values()} | ({None} if unmeasured else set())
        if result.passed is False and None in verdicts:  # then some group falls short as well
            joint = self.source.estimate(self._uniform, self.group_rule)
            verdicts.add(joint.verdict(self.rule.threshold))
        return replace(
            result,
            groups=groups,
            unmeasured_groups=unmeasured,
            passed=False if False in verdicts else None if None in verdicts else True,
            scores=Scores(scored.ids, scored.recalls, self.groups.of(self.strata.sample)),
        )
