"""Findings, and the evidence that each cause is judged on."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..audit.trial import FixedSample, Measurement
from ..graph import Graph
from .effort import EffortCurve
from .structure import Structure

#: Recall that is measurably below this needs an explanation.
HEALTHY_RECALL = 0.95
EXPERIMENT_QUERIES = 200


@dataclass(frozen=True)
class Finding:
    """One thing that is wrong."""

    #: A stable name, such as "low_search_effort".
    cause: str
    #: What was found, in a sentence.
    summary: str
    #: The measurements behind it.
    evidence: dict[str, Any]
    #: What to do about it.
    advice: str
    #: Roughly the share of neighbours or of points affected, which orders the findings.
    severity: float

    def __str__(self) -> str:
        return f"{self.cause}: {self.summary} {self.advice}"


def is_low(measurement: Measurement) -> bool:
    if measurement.result.estimated:  # an estimate's own error is no fault of the index
        return measurement.result.high < HEALTHY_RECALL
    error = 0 if measurement.result.exact else measurement.recalls.std()
    return bool(
        measurement.result.value + 2 * error / np.sqrt(len(measurement.recalls)) < HEALTHY_RECALL
    )


class Examination:
    """A graph's structure, and its recall now and at full effort. The causes share it."""

    def __init__(
        self,
        graph: Graph,
        structure: Structure,
        trial: FixedSample,
        rng: np.random.Generator,
        known_low: bool = False,
    ) -> None:
        self.graph, self.structure, self.trial, self.rng = graph, structure, trial, rng
        self.reader, self.k = trial.source, trial.source.k
        self.now = self.best = trial.measure()
        self.effort = EffortCurve.of(trial)
        if self.effort is not None and not self.now.result.leaked:
            self._raise_effort(self.effort)
        self.recall, self.low = self.now.result.value, known_low or is_low(self.now)
        self.leaked = self.now.result.leaked
        #: What the experiments looked for and did not find.
        self.ruled_out: list[str] = []

    def _raise_effort(self, effort: EffortCurve) -> None:
        # A library may be unable to say which value is in force.
        own = self.graph.settings.get(effort.name, effort.lowest)
        if effort.name in self.graph.settings:
            effort.measured[own] = self.now
        for value in effort.doublings(own):
            self.best = effort.at(value, count=EXPERIMENT_QUERIES)
            # A healthy index needs only enough of the curve to show what more effort buys.
            if self.best.result.value >= 0.99 or (value > 2 * own and not is_low(self.now)):
                break

    @cached_property
    def sample(self) -> Any:
        """Those on which the costlier experiments run."""
        return self.trial.sample[:EXPERIMENT_QUERIES]
