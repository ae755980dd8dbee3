"""A search that does not try hard enough."""

from ...audit.grading import GOOD_RECALL
from ...audit.trial import Measurement
from ...graph import Graph
from ...results import describe_settings
from ..effort import useful_range
from ..findings import (
    CLEAR_GAIN,
    EXPERIMENT_QUERIES,
    Examination,
    Finding,
    measurably_above,
)

# The advice aims this far above healthy recall, so that another sample would show it too.
AIM = GOOD_RECALL + 0.02
# A higher value of a setting is not worth its cost for less recall than this.
LEAST_GAIN = 0.01


def low_search_effort(case: Examination) -> Finding | None:
    if case.effort is None or not case.low:
        return None
    settings, enough, best = _raised(case)
    gains = best.recalls - case.now.recalls[: len(best.recalls)]
    if not (settings and measurably_above(gains, 0)) or not (
        gains.mean() > CLEAR_GAIN or case.accounts_for_misses(gains.mean())
    ):
        case.ruled_out.append(f"search effort ({' and '.join(case.graph.tunable)})")
        return None
    graph, name, recall = case.graph, next(iter(settings)), enough.result.value
    own = graph.settings.get(name)
    now = " and ".join(f"{n}={graph.settings[n]:g}" if n in graph.settings else n for n in settings)
    then = " with ".join(f"{n}={value:g}" for n, value in settings.items())
    advice = advice_to_raise(graph, settings, f"gives {recall:.2f}")
    if own is not None and own == graph.tunable[name].after_loading:
        advice += f" {graph.backend} does not save {name}, so set it again after every load."
    return Finding(
        "low_search_effort",
        f"Recall is {case.recall:.3f} {'as it stands' if own is None else f'at {now}'}, "
        f"but {recall:.3f} at {then}.",
        {
            "setting": name,
            "value": own,
            "recall": case.recall,
            "raised_to": settings[name],
            "recall_when_raised": recall,
            "settings": settings,
        },
        f"{advice} `tune` finds the cheapest value for the recall that you need.",
        float(gains.mean()),
        f"{now} {'is' if len(settings) == 1 else 'are'} too small",
    )


def advice_to_raise(graph: Graph, settings: dict[str, float], outcome: str) -> str:
    code = graph.about.code_for(settings)
    change = f"`{code}`" if code else describe_settings(settings)
    return f"Raise {' and '.join(settings)}: {change} {outcome}."


def _raised(case: Examination) -> tuple[dict[str, float], Measurement, Measurement]:
    """Return the settings to raise and their values, the recall there, and the best recall seen."""
    assert case.effort is not None
    own, first, measured = case.graph.settings, case.effort.name, case.effort.measured
    others = [name for name in case.graph.tunable if name != first and own.get(name)]
    value, enough, best = _cheapest(measured)
    settings = {first: value}
    if others and enough.result.value < GOOD_RECALL:
        # One setting can hide the need for another, so the first is lowered again only at the end.
        settings[first] = max(measured)
        for name in [*others, first][: len(others) + bool(own.get(first))]:
            settings[name], enough, best = _cheapest(_doubled(case, settings, name))
    return {name: one for name, one in settings.items() if one > own.get(name, 0)}, enough, best


def _doubled(case: Examination, settings: dict[str, float], name: str) -> dict[float, Measurement]:
    graph, measured = case.graph, {}
    value, highest = graph.settings[name], useful_range(graph.tunable[name], case.source)[1]
    while True:
        view = graph.with_settings(**{**settings, name: value})
        measured[value] = case.fixed.measure(view, count=EXPERIMENT_QUERIES)
        if value >= highest or measured[value].result.value >= AIM + LEAST_GAIN:
            return measured
        value = min(2 * value, highest)


def _cheapest(measured: dict[float, Measurement]) -> tuple[float, Measurement, Measurement]:
    best = measured[max(measured)]
    wanted = min(best.result.value - LEAST_GAIN, AIM)
    value = min(value for value, one in measured.items() if one.result.value >= wanted)
    return value, measured[value], best
